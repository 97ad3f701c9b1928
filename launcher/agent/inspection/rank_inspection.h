#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "launcher/agent/hook/hook_call.h"
#include "launcher/agent/inspection/program_choice.h"
#include "launcher/agent/inspection/py_spy.h"
#include "launcher/protocol/snapshot.h"

namespace hvdrun::agent {

/// Gathers one snapshot of one rank: it asks the hooks of the rank's processes, and in a thorough
/// inspection turns to py-spy for those that do not answer.
class RankInspection {
 public:
  struct Options {
    std::string socket_folder;
    bool thorough = false;
  };

  /// `processes` is not empty, and has parents first. `changed` is called from the loop whenever
  /// complete() may have changed, and may destroy this object.
  RankInspection(EventLoop& loop, std::vector<RankProcess> processes, Options options,
                 EventLoop::Callback changed);

  /// Waiting longer would add nothing.
  [[nodiscard]] bool complete() const;
  /// What is known so far, but for the fields that only the process table knows.
  [[nodiscard]] protocol::RankSnapshot snapshot() const;
  /// With what their hooks have said so far.
  [[nodiscard]] const std::vector<RankProcess>& processes() const { return processes_; }

 private:
  /// The ways to the stacks of one process. Each is null unless it has been tried.
  struct Sources {
    std::unique_ptr<HookCall> hook;
    std::unique_ptr<PySpy> py_spy;
    std::string py_spy_error;  ///< Why it could not be started.

    [[nodiscard]] bool answered() const { return hook && hook->stacks(); }
    [[nodiscard]] bool awaits_hook() const { return hook && !hook->ended(); }
    [[nodiscard]] std::vector<protocol::ThreadStack> threads() const;
  };

  void ask_hooks();
  void on_change();
  void note_answers();
  void read_silent_processes();
  void start_py_spy(size_t at);
  [[nodiscard]] bool may_still_answer(size_t at) const;

  EventLoop& loop_;
  std::vector<RankProcess> processes_;
  std::vector<Sources> sources_;  // Parallel to processes_.
  Options options_;
  EventLoop::Callback changed_;
  Timer patience_;
  bool hooks_are_late_ = false;
};

}  // namespace hvdrun::agent
