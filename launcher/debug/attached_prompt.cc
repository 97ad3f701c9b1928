#include "launcher/debug/attached_prompt.h"

#include <csignal>

#include "launcher/debug/debug_socket.h"

namespace hvdrun::debug {
namespace {

// The job's earlier output is shown first, so that the place of the breakpoint stays in sight.
constexpr auto kTimeForBacklog = std::chrono::milliseconds(200);

}  // namespace

AttachedPrompt::AttachedPrompt(EventLoop& loop, launcher::Console& console, int launcher_pid)
    : timer_(loop) {
  timer_.after(kTimeForBacklog, [this, &loop, &console, launcher_pid] {
    client_.emplace(loop, console, [launcher_pid] { return connect_to_launcher(launcher_pid); });
    if (!client_->has_terminal()) return;
    signals_.emplace(loop, std::vector{SIGTERM, SIGQUIT, SIGTSTP},
                     [this](int signal) { on_signal(signal); });
  });
}

void AttachedPrompt::on_signal(int signal) {
  client_->suspend();
  if (signal != SIGTSTP) std::signal(signal, SIG_DFL);
  std::raise(signal == SIGTSTP ? SIGSTOP : signal);
}

}  // namespace hvdrun::debug
