#pragma once

#include <string>
#include <vector>

#include "base/event_loop.h"
#include "launcher/agent/inspection/program_choice.h"
#include "launcher/agent/inspection/stack_sources.h"
#include "launcher/protocol/snapshot.h"

namespace hvdrun::agent {

/// Gathers one snapshot of one rank by querying the hooks of the rank's processes. A thorough
/// inspection falls back on py-spy and faulthandler for processes whose hooks do not answer.
class RankInspection {
 public:
  struct Options {
    std::string socket_folder;
    bool thorough = false;
  };

  /// `processes` must not be empty, and must list parents first. `changed` is called from the loop
  /// whenever complete() may have changed, and may destroy this object.
  RankInspection(EventLoop& loop, std::vector<RankProcess> processes, Options options,
                 EventLoop::Callback changed);

  /// Waiting longer would add nothing.
  [[nodiscard]] bool complete() const;
  /// Returns what is known so far. The caller fills in the fields that come from the ProcessTable.
  [[nodiscard]] protocol::RankSnapshot snapshot() const;
  /// The rank's processes, updated with their hooks' answers so far.
  [[nodiscard]] const std::vector<RankProcess>& processes() const { return processes_; }

 private:
  void ask_hooks();
  void on_change();
  void note_answers();
  void read_silent_processes();

  std::vector<RankProcess> processes_;
  std::vector<StackSources> sources_;  // Parallel to processes_.
  Options options_;
  EventLoop::Callback changed_;
  Timer wait_limit_;
  bool hooks_are_late_ = false;
};

}  // namespace hvdrun::agent
