#pragma once

#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "launcher/elastic/membership/actions.h"
#include "launcher/spec/elastic_options.h"

namespace hvdrun::elastic {

/// The hosts of an elastic job: which are listed and connected, and when each may get new workers.
class HostTable {
 public:
  HostTable(const Options& options, PendingActions& pending_actions, uint32_t seed)
      : options_(options), pending_actions_(pending_actions), random_(seed) {}

  void list(std::vector<std::string> names);
  // set_ready() and set_preempted() ignore a host that is not connected.
  void set_ready(const std::string& name, int slots);
  void set_preempted(const std::string& name);
  /// Releases the host at once. False if it was not connected.
  bool drop(const std::string& name);

  /// After a failure on the host, starts no new worker there for a while. Returns that pause.
  Duration cool_down(const std::string& name);
  /// Keeps the host out after a worker hung on it. No check can tell whether the next worker would
  /// hang too, so the pause is at least the longest cool-down.
  void bar(const std::string& name);
  /// Makes the host leave the job. It must reach `peers` before it is used again.
  void cut_off(const std::string& name, const std::set<std::string>& peers);
  /// Lets the barred hosts return after their ordinary cool-down, for a job that cannot continue
  /// without them. Returns false if no host was barred.
  bool lift_bars();

  /// Releases the hosts that must leave and are not in `occupied`. If `growing`, also connects to
  /// the listed hosts whose cool-down is over.
  void reconcile(const std::set<std::string>& occupied, bool growing);

  /// Why the host must leave, as in "it is no longer listed"; empty if it may stay.
  [[nodiscard]] std::string exclusion_reason(const std::string& name) const;
  [[nodiscard]] int slots(const std::string& name) const { return hosts_.at(name).slots; }
  /// The hosts on which workers may start now, in the order listed.
  [[nodiscard]] std::vector<std::string> usable();
  [[nodiscard]] std::vector<std::string> connecting() const;
  [[nodiscard]] bool all_ready() const;

 private:
  struct Host {
    enum class State { kAbsent, kConnecting, kReady };
    State state = State::kAbsent;
    bool listed = false;
    bool preempted = false;
    bool cut_off = false;
    int slots = 0;
    int failures = 0;
    TimePoint cool_until;
    TimePoint barred_until;
    std::optional<TimePoint> last_stall;  ///< When the host last stalled the whole job.
    std::set<std::string> must_reach;
  };

  Host* connected(const std::string& name);
  bool stalls_again(Host& host) const;
  bool may_start(const Host& host);

  const Options& options_;
  PendingActions& pending_actions_;
  std::minstd_rand random_;
  std::vector<std::string> listed_;
  std::map<std::string, Host> hosts_;
};

}  // namespace hvdrun::elastic
