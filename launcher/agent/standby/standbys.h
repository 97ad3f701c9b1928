#pragma once

#include <map>
#include <memory>
#include <vector>

#include "launcher/agent/standby/standby.h"

namespace hvdrun::agent {

/// Starts ranks that have a standby, as --standby asks. The rank's start-up hook lists the
/// installed packages that it imports. Its command is then started a second time, and there the
/// hook repeats those imports and waits, before the script. In the next attempt that process goes
/// on as the rank. The hook's side is in hook/python/_hvdrun_hook/standby.
class Standbys {
 public:
  /// `folder` is made when it is needed, and must last as long as the agent.
  Standbys(EventLoop& loop, ProcessTable& processes, std::string folder, Send send);

  /// Starts the rank from the last attempt's standby if that fits, and otherwise as usual.
  void start_rank(const protocol::Spawn& request, SpawnOptions options);
  /// The attempt's ranks have ended. Their standbys wait for the next.
  void end_attempt();
  /// No attempt will follow, so every standby is killed.
  void dismiss();

 private:
  void start_due_standbys();
  void explain_absence(const std::string& reason);

  ProcessTable& processes_;
  std::string folder_;
  Send send_;
  /// By rank: those for the next attempt, and those from the last that are still unclaimed.
  std::map<int, std::unique_ptr<Standby>> next_;
  std::map<int, std::unique_ptr<Standby>> waiting_;
  /// Those that have become ranks of this attempt, which may still need their files.
  std::vector<std::unique_ptr<Standby>> used_;
  int count_ = 0;
  TimePoint ranks_started_;
  bool explained_ = false;
  Timer timer_;
};

}  // namespace hvdrun::agent
