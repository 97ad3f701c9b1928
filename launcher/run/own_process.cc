#include "launcher/run/own_process.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/clock.h"
#include "launcher/spec/own_container.h"

namespace hvdrun::launcher {

std::vector<int> handled_signals() {
  std::vector<int> signals{SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP};
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) signals.push_back(SIGHUP);  // Not under nohup.
  return signals;
}

void prepare_process() {
  // A standard stream that was closed must not become one of our own descriptors.
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGTTIN, SIG_IGN);  // See InputRelay.
  std::signal(SIGCHLD, SIG_DFL);
  // Output passes through in large blocks, whose memory would otherwise be mapped anew for each.
  ::mallopt(M_MMAP_THRESHOLD, 4 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 8 << 20);
  leave_init_behind();
}

void collect_children() {
  constexpr auto kWaitForChildren = std::chrono::milliseconds(200);
  const TimePoint give_up = Clock::now() + kWaitForChildren;
  for (pid_t pid = 0; (pid = ::waitpid(-1, nullptr, WNOHANG)) >= 0 && Clock::now() < give_up;) {
    if (pid == 0) std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

}  // namespace hvdrun::launcher
