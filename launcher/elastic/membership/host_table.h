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
  HostTable(const Options& options, Agenda& agenda, uint32_t seed)
      : options_(options), agenda_(agenda), random_(seed) {}

  void list(std::vector<std::string> names);
  // These two ignore a host that is not connected.
  void set_ready(const std::string& name, int slots);
  void set_preempted(const std::string& name);
  /// Releases the host at once. False if it was not connected.
  bool drop(const std::string& name);

  /// Something failed there, so nothing new starts there for a while. Returns how long.
  Duration cool_down(const std::string& name);
  /// A worker hung there. No check can tell whether the next would, so the pause is the longest.
  void bar(const std::string& name);
  /// The host is to go, and must reach these peers before it is used again.
  void cut_off(const std::string& name, const std::set<std::string>& peers);
  /// For a job that cannot go on without the barred hosts: they return after their ordinary
  /// cool-down. False if none was barred.
  bool lift_bars();

  /// Releases the unwanted hosts that are not `occupied`, and connects to the wanted if `growing`.
  void tend(const std::set<std::string>& occupied, bool growing);

  /// Why the host must leave, as in "it is no longer listed"; empty if it may stay.
  [[nodiscard]] std::string objection(const std::string& name) const;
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
    std::optional<TimePoint> last_stall;  ///< When it last held the whole job up.
    std::set<std::string> must_reach;
  };

  Host* connected(const std::string& name);
  bool stalls_again(Host& host) const;
  bool may_start(const Host& host);

  const Options& options_;
  Agenda& agenda_;
  std::minstd_rand random_;
  std::vector<std::string> listed_;
  std::map<std::string, Host> hosts_;
};

}  // namespace hvdrun::elastic
