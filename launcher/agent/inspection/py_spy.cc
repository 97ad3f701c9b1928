#include "launcher/agent/inspection/py_spy.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "base/format.h"
#include "base/paths.h"
#include "base/text.h"
#include "device_probe/system_files.h"
#include "launcher/agent/inspection/py_spy_output.h"
#include "launcher/agent/processes/spawn.h"

namespace hvdrun::agent {
namespace {

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "" : path.substr(0, slash);
}

/// Beside the target's Python, beside the agent, then on the target's PATH and on the agent's.
std::vector<std::string> folders_to_search(pid_t target) {
  const std::string proc = sformat("/proc/{}", target);
  // The first word of the command line leads into a virtual environment, and the exe link out of
  // it.
  const std::string words = read_file(proc + "/cmdline").value_or("");
  std::string python = folder_of(words.substr(0, words.find('\0')));
  if (!python.empty() && !python.starts_with('/')) python = proc + "/cwd/" + python;
  std::vector<std::string> folders{python, folder_of(own_executable())};
  for (protocol::Environment environment :
       {protocol::parse_environment(read_file(proc + "/environ").value_or("")),
        protocol::own_environment()}) {
    for (std::string& folder : split_copy(environment["PATH"], ":")) {
      folders.push_back(std::move(folder));
    }
  }
  std::erase_if(folders, [](const std::string& folder) { return !folder.starts_with('/'); });
  return folders;
}

/// The search happens in the child, because a stuck process or file server can block it.
[[noreturn]] void become_py_spy(pid_t target, int output, int errors) {
  ::dup2(output, STDOUT_FILENO);
  ::dup2(errors, STDERR_FILENO);
  close_other_descriptors();
  try {
    const std::string pid = std::to_string(target);
    for (const std::string& folder : folders_to_search(target)) {
      const std::string path = folder + "/py-spy";
      ::execl(path.c_str(), "py-spy", "dump", "--nonblocking", "--json", "--pid", pid.c_str(),
              nullptr);
    }
    write_all(STDERR_FILENO, kPySpyMissing);
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, error.what());
  }
  ::_exit(127);
}

}  // namespace

PySpy::PySpy(EventLoop& loop, pid_t target, EventLoop::Callback ended)
    : target_(target), ended_(std::move(ended)) {
  Pipe output = make_pipe();
  Pipe errors = make_pipe();
  pid_ = fork_child();
  if (pid_ == 0) become_py_spy(target, output.write.get(), errors.write.get());
  watch(loop, output_, std::move(output.read));
  watch(loop, errors_, std::move(errors.read));
}

PySpy::~PySpy() {
  // While it holds its end of the pipe it has not been reaped, so the process id is still its own.
  pollfd pipe{.fd = output_.fd.get(), .events = POLLIN};
  if (::poll(&pipe, 1, 0) >= 0 && (pipe.revents & POLLHUP) == 0) ::kill(pid_, SIGKILL);
}

void PySpy::watch(EventLoop& loop, Stream& stream, Fd fd) {
  stream.fd = std::move(fd);
  set_nonblocking(stream.fd.get());
  stream.watcher.emplace(loop, stream.fd.get());
  stream.watcher->on_readable([this, &stream] { read(stream); });
}

void PySpy::read(Stream& stream) {
  char buffer[size_t{64} << 10];
  const ssize_t count = ::read(stream.fd.get(), buffer, sizeof buffer);
  if (count > 0) stream.text.append(buffer, count);
  if (count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR))) return;
  stream.watcher.reset();
  if (!ended()) return;
  threads_ = parse_py_spy_dump(output_.text, target_);
  const EventLoop::Callback ended = std::move(ended_);
  ended();
}

bool PySpy::worth_retrying() const {
  return ended() && threads_.empty() && is_worth_retrying(errors_.text);
}

std::string PySpy::why_no_stack() const {
  return explain_py_spy_failure(
      errors_.text, device_probe::SystemFiles().text("/proc/sys/kernel/yama/ptrace_scope"));
}

}  // namespace hvdrun::agent
