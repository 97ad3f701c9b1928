#include "launcher/run/detachment.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/format.h"
#include "base/paths.h"
#include "base/text.h"
#include "launcher/protocol/signal_name.h"
#include "launcher/run/own_process.h"
#include "launcher/spec/wording.h"
#include "launcher/status/status_socket.h"

namespace hvdrun::launcher {
namespace {

volatile sig_atomic_t launcher_pid = 0;
volatile sig_atomic_t passed_signal = 0;

void pass_on(int signal) {
  const int error = errno;
  passed_signal = signal;
  ::kill(launcher_pid, signal);
  errno = error;
}

void pass_on_stop_signals(pid_t launcher) {
  launcher_pid = launcher;
  for (const int signal : handled_signals()) {
    if (signal != SIGTSTP && signal != SIGUSR1 && signal != SIGUSR2) std::signal(signal, pass_on);
  }
}

/// Empty if the launcher has exited without sending it.
std::string read_id(const Fd& pipe) {
  char id[64];
  ssize_t got = 0;
  while ((got = ::read(pipe.get(), id, sizeof id)) < 0 && errno == EINTR) {
  }
  return {id, static_cast<size_t>(std::max<ssize_t>(got, 0))};
}

/// An agent answers in order, so one that has described its ranks has started them.
void await_agents(pid_t launcher) {
  try {
    query_status(launcher, StatusRequest::kTable);
  } catch (const Error&) {
    return;  // The launcher is busy, and it has sent the orders all the same.
  }
}

int await_exit(pid_t launcher) {
  int status = 0;
  while (::waitpid(launcher, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  announce("the launcher was ended by " + protocol::signal_name(WTERMSIG(status)));
  return 128 + WTERMSIG(status);
}

int stand_in_for(pid_t launcher, const Fd& pipe) {
  pass_on_stop_signals(launcher);
  const std::string id = read_id(pipe);
  if (id.empty()) return await_exit(launcher);
  await_agents(launcher);
  if (passed_signal != 0) {
    announce(sformat("stopping job {}, which had just started, for {}", id,
                     protocol::signal_name(passed_signal)));
    await_exit(launcher);
    return 128 + passed_signal;
  }
  const bool printed = write_all(STDOUT_FILENO, id + "\n");
  if (!printed || ::isatty(STDERR_FILENO) != 0) {
    announce(sformat("the job runs on; `hvdrun attach {}` follows it", id));
  }
  return 0;
}

std::vector<Fd> take_inherited_descriptors() {
  std::vector<Fd> inherited;
  for (const std::string& path : expand_glob("/proc/self/fd/*")) {
    const auto fd = static_cast<int>(parse_integer(path.substr(path.rfind('/') + 1)).value_or(0));
    // Our own are close-on-exec, and no inherited one can be.
    if (fd <= STDERR_FILENO || ::fcntl(fd, F_GETFD) != 0) continue;
    ::fcntl(fd, F_SETFD, FD_CLOEXEC);
    inherited.emplace_back(fd);
  }
  return inherited;
}

/// A file is opened anew, so that rank 0 can read it without moving the caller's position.
Fd detached_input() {
  struct stat input{};
  ::fstat(STDIN_FILENO, &input);
  if (S_ISREG(input.st_mode)) {
    Fd file(::open("/proc/self/fd/0", O_RDONLY | O_CLOEXEC));
    if (file && ::lseek(file.get(), ::lseek(STDIN_FILENO, 0, SEEK_CUR), SEEK_SET) >= 0) return file;
  }
  int waiting = 0;
  if (::isatty(STDIN_FILENO) == 0 && ::ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 &&
      waiting > 0) {
    announce("warning: a detached job does not get this input; redirect it from a file");
  }
  return Fd(::open("/dev/null", O_RDONLY | O_CLOEXEC));
}

}  // namespace

Detachment::Detachment() {
  const Fd input = detached_input();
  const Fd nowhere(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  if (!input || !nowhere) throw_errno("cannot open /dev/null");
  Pipe pipe = make_pipe();
  const pid_t pid = ::fork();
  if (pid < 0) throw_errno("cannot fork");
  if (pid > 0) {
    pipe.write.reset();
    ::_exit(stand_in_for(pid, pipe.read));
  }
  ::setsid();
  to_parent_ = std::move(pipe.write);
  inherited_ = take_inherited_descriptors();
  callers_stderr_.reset(::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
  ::dup2(input.get(), STDIN_FILENO);
  ::dup2(nowhere.get(), STDOUT_FILENO);
  ::dup2(nowhere.get(), STDERR_FILENO);
}

void Detachment::show(std::string_view line) {
  const std::lock_guard lock(mutex_);
  if (callers_stderr_) write_all(callers_stderr_.get(), line);
}

void Detachment::release(const std::string& id) {
  const std::lock_guard lock(mutex_);
  if (!to_parent_) return;
  callers_stderr_.reset();
  inherited_.clear();
  write_all(to_parent_.get(), id);
  to_parent_.reset();
}

}  // namespace hvdrun::launcher
