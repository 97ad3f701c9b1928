#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "base/clock.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::launcher {

using protocol::ProcessId;

/// The id of the helper on the first host. The other helpers are its daemons.
constexpr ProcessId kMpirun = ProcessId::helper(0);

/// Wrappers such as sudo and timeout can deliver one Ctrl-C twice, within this time.
constexpr Duration kSameKeyPress = std::chrono::milliseconds(200);
/// How long a host that is told to stop may take beyond the grace time, since its agent keeps
/// killing for a while, and how long after SIGKILL.
constexpr Duration kWaitForHosts = std::chrono::seconds(15);
constexpr Duration kWaitAfterKill = std::chrono::seconds(3);

/// Something that ends a job early.
struct Incident {
  enum class Kind { kExit, kHostLost, kSignal, kOutputClosed };

  Kind kind = Kind::kExit;
  int host = 0;         ///< kExit and kHostLost.
  protocol::Exit exit;  ///< kExit.
  std::string reason;   ///< kHostLost.
  int signal = 0;       ///< kSignal.

  /// An exit that looks like the result of another's failure, and the rank it names, if any.
  bool echo = false;
  std::optional<ProcessId> blames;
  /// A rank that died of mpirun giving up, whose own exit will say why.
  bool ended_by_mpirun = false;
};

/// Decides when a running job stops, and what the cause was: events and the time in, actions out.
/// No I/O.
///
/// When a rank dies its peers fail at once, and their exits can be seen before its own. So an exit
/// whose last words speak of a lost peer holds the stop back for a moment, until the real cause has
/// had time to come in.
class LifeCycle {
 public:
  struct StopHosts {
    int signal = 0;
    bool operator==(const StopHosts&) const = default;
  };
  /// Stop waiting for a host that does not finish.
  struct AbandonHost {
    int host = 0;
    bool operator==(const AbandonHost&) const = default;
  };
  using Action = std::variant<StopHosts, AbandonHost>;
  using Actions = std::vector<Action>;

  /// `hosts` gives the host of each process.
  LifeCycle(std::map<ProcessId, int> hosts, Duration grace);

  [[nodiscard]] Actions exited(protocol::Exit exit, TimePoint now);
  /// The host's ranks are beyond saving, though its agent may still be talking.
  [[nodiscard]] Actions host_failed(int host, const std::string& reason, TimePoint now);
  /// Nothing more will be heard from the host.
  void host_ended(int host) { live_hosts_.erase(host); }
  [[nodiscard]] Actions signalled(int signal, TimePoint now);
  [[nodiscard]] Actions output_closed(TimePoint now);
  /// Call at deadline().
  [[nodiscard]] Actions tick(TimePoint now);

  [[nodiscard]] std::optional<TimePoint> deadline() const { return deadline_; }
  [[nodiscard]] bool done() const { return live_hosts_.empty(); }
  [[nodiscard]] bool stopping() const { return stopping_since_.has_value(); }
  [[nodiscard]] bool ranks_running() const { return std::ranges::any_of(running_, &ProcessId::is_rank); }
  /// What ended the job; null if nothing went wrong.
  [[nodiscard]] const Incident* cause() const;
  /// In the order seen. It leaves out the exits that were merely asked for.
  [[nodiscard]] const std::vector<Incident>& incidents() const { return incidents_; }
  /// The ranks that were told to stop, and had to be killed.
  [[nodiscard]] const std::set<int>& killed() const { return killed_; }

 private:
  [[nodiscard]] const Incident* incident_of(ProcessId id) const;
  [[nodiscard]] const Incident* follow_blame() const;
  Actions decide(TimePoint now);
  Actions stop(int signal, TimePoint now);

  std::map<ProcessId, int> hosts_;
  Duration grace_;
  std::set<ProcessId> running_;
  std::set<int> killed_;
  std::set<int> live_hosts_;
  std::vector<Incident> incidents_;
  std::optional<TimePoint> stopping_since_;
  std::optional<TimePoint> deadline_;
};

}  // namespace hvdrun::launcher
