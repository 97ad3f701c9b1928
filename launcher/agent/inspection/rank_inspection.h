#pragma once

#include <string>
#include <vector>

#include "base/event_loop.h"
#include "launcher/agent/inspection/program_choice.h"
#include "launcher/agent/inspection/stack_sources.h"
#include "launcher/protocol/snapshot.h"

namespace hvdrun::agent {

/// Gathers one snapshot of one rank: it asks the hooks of the rank's processes, and in a thorough
/// inspection reads those that do not answer from outside.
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
  void ask_hooks();
  void on_change();
  void note_answers();
  void read_silent_processes();

  std::vector<RankProcess> processes_;
  std::vector<StackSources> sources_;  // Parallel to processes_.
  Options options_;
  EventLoop::Callback changed_;
  Timer patience_;
  bool hooks_are_late_ = false;
};

}  // namespace hvdrun::agent
