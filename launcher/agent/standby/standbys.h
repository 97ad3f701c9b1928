#pragma once

#include <map>
#include <memory>
#include <vector>

#include "launcher/agent/standby/standby.h"

namespace hvdrun::agent {

/// Starts ranks and, under --standby, a standby process for each. The rank's start-up hook records
/// which installed packages the rank imports. The rank's command is then started a second time, as
/// the standby, whose hook repeats those imports and waits before running the script. In the next
/// attempt the standby continues as the rank. The hook's side is in
/// hook/python/_hvdrun_hook/standby.
class Standbys {
 public:
  /// `folder` is created on demand, and must not be removed while the agent runs.
  Standbys(EventLoop& loop, ProcessTable& processes, std::string folder, Send send);

  /// Starts the rank from the last attempt's standby if that is usable, and otherwise as a new
  /// process.
  void start_rank(const protocol::Spawn& request, SpawnOptions options);
  /// Call when the attempt's ranks have exited. Their standbys are kept for the next attempt.
  void end_attempt();
  /// Kills every standby. Call when no attempt will follow.
  void dismiss();

 private:
  void start_due_standbys();
  void explain_absence(const std::string& reason);

  ProcessTable& processes_;
  std::string folder_;
  Send send_;
  /// By rank: the standbys for the next attempt, and the last attempt's standbys that are
  /// unclaimed.
  std::map<int, std::unique_ptr<Standby>> next_;
  std::map<int, std::unique_ptr<Standby>> waiting_;
  /// Standbys that have become ranks of this attempt, and may still need their files.
  std::vector<std::unique_ptr<Standby>> used_;
  int count_ = 0;
  TimePoint ranks_started_;
  bool explained_ = false;
  Timer timer_;
};

}  // namespace hvdrun::agent
