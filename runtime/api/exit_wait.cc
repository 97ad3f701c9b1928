#include "runtime/api/exit_wait.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/log.h"

namespace hvdrun::runtime {

void wait_at_exit(const std::vector<Engine*>& engines, Exit::Kind kind) {
  if (engines.empty()) return;
  std::fflush(nullptr);  // The process may be killed while it waits.
  for (Engine* engine : engines) engine->announce_exit(kind);
  // A signal to the job is for the ranks that still work, and that need this one to save their
  // state. The interpreter that had the program's handlers is gone. If they end, so does the wait.
  for (const int number : {SIGINT, SIGTERM, SIGUSR1, SIGUSR2}) std::signal(number, SIG_IGN);
  for (Engine* engine : engines) {
    const std::optional<Failure> stall = engine->wait_to_exit();
    if (!stall) continue;
    log_line(LogLevel::kError, stall->text);
    std::_Exit(EXIT_FAILURE);
  }
}

}  // namespace hvdrun::runtime
