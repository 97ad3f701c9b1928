#include "launcher/agent/processes/keeper.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/clock.h"
#include "base/error.h"
#include "base/format.h"
#include "launcher/agent/processes/descendants.h"
#include "launcher/protocol/agent_process.h"
#include "launcher/protocol/signal_name.h"

namespace hvdrun::agent {
namespace {

constexpr char kKeeperName[] = "rank-keeper";

void adopt_orphans() {
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) throw_errno("cannot become a subreaper");
}

bool has_ended(int stream) {
  pollfd end{.fd = stream, .events = POLLRDHUP};
  return ::poll(&end, 1, 0) > 0;
}

int wait_for(pid_t agent, int stream, int to_agent, const sigset_t& signals) {
  const timespec pause{.tv_sec = 0, .tv_nsec = 200'000'000};
  for (bool stopped = false;;) {
    siginfo_t sender{};
    const int signal = ::sigtimedwait(&signals, &sender, stopped ? &pause : nullptr);
    if (const bool relayed = signal == protocol::relay_signal_number();
        relayed || signal == SIGTERM) {
      const SignalReport news{static_cast<uint8_t>(relayed ? sender.si_value.sival_int : signal),
                              relayed};
      write_all(to_agent, {reinterpret_cast<const char*>(&news), sizeof news});
    }
    if (signal == SIGINT || signal == SIGHUP) ::kill(agent, signal);
    if (stopped && has_ended(stream)) ::kill(agent, SIGCONT);
    int status = 0;
    while (const pid_t pid =
               std::max(::waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED), 0)) {
      if (pid != agent) continue;
      if (WIFEXITED(status) || WIFSIGNALED(status)) return status;
      stopped = WIFSTOPPED(status);
    }
  }
}

}  // namespace

int run_with_keeper(char** argv, int stream, const std::function<int(Fd)>& agent) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) {
    sigaddset(&signals, signal);
    std::signal(signal, SIG_DFL);
  }
  sigaddset(&signals, protocol::relay_signal_number());
  ::sigprocmask(SIG_SETMASK, &signals, nullptr);
  // A scheduler's warning goes to every process of an allocation, and is meant for the ranks.
  for (const int signal : {SIGPIPE, SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
  adopt_orphans();

  Pipe alive = make_pipe();
  const pid_t pid = ::fork();
  if (pid < 0) throw_errno("cannot fork");
  if (pid == 0) {
    alive.write.reset();
    ::setsid();
    ::prctl(PR_SET_NAME, kAgentName);
    adopt_orphans();
    ::sigprocmask(SIG_UNBLOCK, &signals, nullptr);
    return agent(std::move(alive.read));
  }

  std::strncpy(argv[0], kKeeperName, std::strlen(argv[0]));
  ::prctl(PR_SET_NAME, kKeeperName);
  const int status = wait_for(pid, stream, alive.write.get(), signals);
  kill_descendants(std::chrono::seconds(10));
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  write_all(STDERR_FILENO,
            sformat("its agent was killed by {}\n", protocol::signal_name(WTERMSIG(status))));
  return 128 + WTERMSIG(status);
}

}  // namespace hvdrun::agent
