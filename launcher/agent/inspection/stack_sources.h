#pragma once

#include <memory>
#include <string>
#include <vector>

#include "launcher/agent/hook/hook_call.h"
#include "launcher/agent/hook/signal_dump.h"
#include "launcher/agent/inspection/process_figures.h"
#include "launcher/agent/inspection/py_spy.h"

namespace hvdrun::agent {

/// Gets the stacks of one Python process from three sources, in order of preference: its hook,
/// py-spy, and a signal to its faulthandler.
class StackSources {
 public:
  /// `changed` is called from the loop whenever a source delivers data or ends, and may destroy
  /// this object.
  StackSources(EventLoop& loop, std::string socket_folder, const ProcessFigures& process,
               EventLoop::Callback changed);

  /// Returns false if the process has no hook.
  bool ask_hook(bool thorough);
  /// Starts the next fallback (py-spy, then faulthandler), unless a fallback is running or a source
  /// has delivered stacks.
  void read_without_hook();

  /// Cancels the fallbacks. Call it when the hook answers: signalling faulthandler is only safe
  /// while no Python code runs.
  void keep_to_hook();

  /// Null if the hook was not asked, or there is none.
  [[nodiscard]] const HookCall* hook() const { return hook_.get(); }
  [[nodiscard]] bool hook_answered() const { return hook_ && hook_->stacks(); }
  [[nodiscard]] bool awaits_hook() const { return hook_ && !hook_->ended() && !stopped_; }
  [[nodiscard]] bool awaits_other_source() const;

  /// The main thread comes first. Empty if no source has delivered stacks.
  [[nodiscard]] std::vector<protocol::ThreadStack> threads() const;
  [[nodiscard]] std::string why_no_stack() const { return why_no_stack_; }

 private:
  void start_py_spy();

  EventLoop& loop_;
  std::string socket_folder_;
  pid_t pid_;
  bool stopped_;
  EventLoop::Callback changed_;

  std::unique_ptr<HookCall> hook_;
  std::unique_ptr<PySpy> py_spy_;
  int py_spy_runs_ = 0;
  std::unique_ptr<SignalDump> signal_dump_;
  std::string why_no_stack_ = "it did not answer, and py-spy did not finish in time; ask again";
};

}  // namespace hvdrun::agent
