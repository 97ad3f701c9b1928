#include "launcher/protocol/agent_process.h"

#include <unistd.h>

#include <csignal>

#include "base/error.h"

namespace hvdrun::protocol {

pid_t start_on_stream(const std::string& program, Fd stream) {
  // The child keeps the relay signal blocked until the agent is ready to handle it.
  sigset_t relayed;
  sigemptyset(&relayed);
  sigaddset(&relayed, relay_signal_number());
  ::sigprocmask(SIG_BLOCK, &relayed, nullptr);

  const pid_t child = ::fork();
  if (child < 0) throw_errno("cannot start " + program);
  if (child > 0) return child;
  ::setsid();
  ::dup2(stream.get(), STDIN_FILENO);
  ::dup2(stream.get(), STDOUT_FILENO);
  ::execl(program.c_str(), program.c_str(), nullptr);
  ::_exit(127);
}

void relay_signal(pid_t agent, int signal) {
  ::sigqueue(agent, relay_signal_number(), sigval{.sival_int = signal});
}

int relay_signal_number() { return SIGRTMIN; }

}  // namespace hvdrun::protocol
