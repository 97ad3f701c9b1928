#pragma once

#include <optional>

#include "launcher/debug/prompt_client.h"
#include "launcher/output/console.h"

namespace hvdrun::debug {

/// The debugger prompt for `hvdrun attach`, whose job runs in another process. Restores the
/// terminal before a signal ends or suspends this process. Use it from the loop's thread.
class AttachedPrompt {
 public:
  /// `console` shows the job's output.
  AttachedPrompt(EventLoop& loop, launcher::Console& console, int launcher_pid);

  /// See PromptClient::interrupt().
  bool interrupt() { return client_ && client_->interrupt(); }

 private:
  void on_signal(int signal);

  std::optional<PromptClient> client_;
  std::optional<SignalWatcher> signals_;
  Timer timer_;
};

}  // namespace hvdrun::debug
