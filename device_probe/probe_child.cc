#include "device_probe/probe_child.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <thread>

#include "base/format.h"

namespace hvdrun::device_probe {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

ProbeChild::ProbeChild(const std::string& program, std::vector<std::string> words,
                       const Environment& environment) {
  std::vector<std::string> entries;
  for (const auto& [name, value] : environment) entries.push_back(name + "=" + value);

  Pipe pipe = make_pipe();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe.write.get(), kAnswerFd);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
  }
  const int code = posix_spawn(&pid_, program.c_str(), &actions, nullptr, pointers_to(words).data(),
                               pointers_to(entries).data());
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) throw_errno("could not start", code);
  answer_ = std::move(pipe.read);
}

ProbeChild::~ProbeChild() { end(); }

std::string ProbeChild::answer(TimePoint started, Duration timeout) {
  std::string bytes;
  for (;;) {
    using std::chrono::milliseconds;
    const auto left = std::chrono::ceil<milliseconds>(started + timeout - Clock::now()).count();
    pollfd readable{answer_.get(), POLLIN, 0};
    const int ready = poll(&readable, 1, static_cast<int>(std::clamp<int64_t>(left, 0, INT32_MAX)));
    if (ready == 0) throw Error(sformat("did not answer within {:g} s", to_seconds(timeout)));
    char buffer[4096];
    const ssize_t size = ready < 0 ? -1 : read(answer_.get(), buffer, sizeof buffer);
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0) break;
    bytes.append(buffer, size);
  }
  if (!bytes.empty()) return bytes;
  const int status = end();
  if (status < 0) throw Error("ended without an answer");
  if (WIFSIGNALED(status)) throw Error(sformat("crashed ({})", strsignal(WTERMSIG(status))));
  throw Error(sformat("exited with code {} and no answer", WEXITSTATUS(status)));
}

int ProbeChild::end() {
  const pid_t pid = std::exchange(pid_, -1);
  if (pid <= 0) return -1;
  // A process inside a hung driver ignores even SIGKILL, so the wait must end.
  const TimePoint deadline = Clock::now() + std::chrono::milliseconds(500);
  for (auto pause = std::chrono::microseconds(50); Clock::now() < deadline; pause *= 2) {
    int status = 0;
    const pid_t reaped = waitpid(pid, &status, WNOHANG);
    if (reaped != 0) return reaped == pid ? status : -1;
    kill(pid, SIGKILL);
    std::this_thread::sleep_for(pause);
  }
  return -1;
}

}  // namespace hvdrun::device_probe
