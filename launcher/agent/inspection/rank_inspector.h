#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "launcher/agent/inspection/program_choice.h"
#include "launcher/agent/processes/descendants.h"
#include "launcher/agent/processes/process_table.h"

namespace hvdrun::agent {

/// Answers protocol::Inspect for all ranks of the host at once, and never blocks the loop. Any
/// number of requests may be in progress.
class RankInspector {
 public:
  RankInspector(EventLoop& loop, std::string socket_folder, Send send);
  ~RankInspector();

  void inspect(const protocol::Inspect& request, const std::vector<RunningRank>& ranks);

 private:
  struct Question;

  std::vector<ProcessEntry> own_processes(bool afresh);
  void answer_if_complete(uint64_t number);
  void answer(uint64_t number);

  EventLoop& loop_;
  std::string socket_folder_;
  Send send_;
  std::map<uint64_t, std::unique_ptr<Question>> questions_;
  /// Processes known not to descend from the agent. Quick inspections skip them, since a large host
  /// has too many to read every second.
  std::set<pid_t> unrelated_pids_;
  /// Each hook's latest answer, kept for when the hook stops answering.
  std::map<pid_t, Evidence> evidence_;
};

}  // namespace hvdrun::agent
