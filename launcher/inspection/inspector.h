#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "launcher/protocol/messages.h"
#include "launcher/protocol/snapshot.h"

namespace hvdrun::launcher {

/// A rank of the job, with the snapshot that its agent took.
struct InspectedRank {
  std::string host;
  int process = 0;  ///< The index of its ProcessId.
  int agent = -1;   ///< -1 unless the rank is running.
  bool running = true;
  /// Empty if the rank has exited, or its host did not answer in time.
  std::optional<protocol::RankSnapshot> snapshot;
};

/// By rank.
using Inspection = std::vector<InspectedRank>;

/// Asks the agents what their ranks are doing, and gathers the answers. Any number of inspections
/// may run at once. Use it from the loop's thread.
class Inspector {
 public:
  struct Job {
    /// The ranks, without snapshots.
    std::function<Inspection()> ranks;
    std::function<void(int agent, const protocol::Inspect&)> send;
  };

  enum class Depth { kQuick, kThorough };

  Inspector(EventLoop& loop, Job job) : loop_(loop), job_(std::move(job)) {}

  /// Calls `done` from the loop, once every host has answered or timed out.
  void inspect(Depth depth, std::function<void(Inspection)> done);
  void receive(int agent, const protocol::Inspected& answer);
  /// The ranks as they are now, without snapshots.
  [[nodiscard]] Inspection ranks() const { return job_.ranks(); }

 private:
  struct Question {
    explicit Question(EventLoop& loop) : timer(loop) {}

    std::set<int> awaited_agents;
    std::map<int, protocol::RankSnapshot> snapshots;  ///< By process.
    std::function<void(Inspection)> done;
    Timer timer;
  };

  void finish(uint64_t number);

  EventLoop& loop_;
  Job job_;
  std::map<uint64_t, Question> questions_;
};

}  // namespace hvdrun::launcher
