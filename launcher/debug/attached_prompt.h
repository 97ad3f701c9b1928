#pragma once

#include <optional>

#include "launcher/debug/prompt_client.h"
#include "launcher/output/console.h"

namespace hvdrun::debug {

/// The prompt of a job that another process runs, for `hvdrun attach`. It gives the terminal back
/// before a signal ends or suspends this process. Use it from the loop's thread.
class AttachedPrompt {
 public:
  /// `console` shows the job's output.
  AttachedPrompt(EventLoop& loop, launcher::Console& console, int launcher_pid);

  /// As in PromptClient.
  bool interrupt() { return client_ && client_->interrupt(); }

 private:
  void on_signal(int signal);

  std::optional<PromptClient> client_;
  std::optional<SignalWatcher> signals_;
  Timer timer_;
};

}  // namespace hvdrun::debug
