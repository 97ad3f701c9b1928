#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "launcher/elastic/membership/worker_table.h"

namespace hvdrun::elastic {

using Link = std::pair<std::string, std::string>;  ///< Between two hosts, in either direction.

/// Decides which hosts or workers must leave when ranks report that others do not answer.
///
/// A rank cannot tell a hung peer from a broken link, nor which end of a link is at fault. So the
/// hosts first test their connections. If links are down, as few hosts as possible leave so that
/// the rest are connected. If no link is down, an accused worker that does not ask to rejoin in
/// time counts as hung.
class Suspects {
 public:
  struct Evictions {
    /// The hosts that must leave, each with the peers that it cannot reach.
    std::map<std::string, std::set<std::string>> cut_off;
    std::set<int> hung;
  };

  Suspects(PendingActions& pending_actions, WorkerTable& workers)
      : pending_actions_(pending_actions), workers_(workers) {}

  /// Records that worker `witness` gets no answer from worker `accused`. `stalled` means that the
  /// stall limit has passed.
  void accuse(int witness, int accused, bool stalled);
  void links_checked(const std::vector<Link>& blocked);

  /// Returns nothing while a link check or a timeout is pending. Each accusation is decided once.
  std::optional<Evictions> decide_evictions(int round);

 private:
  enum class Check { kNotAsked, kRunning, kDone };

  struct Accusation {
    Link link;
    bool stalled = false;
    TimePoint hung_at;  ///< The accused counts as hung unless it asks to rejoin by then.
  };

  struct FlakyLink {
    int round = 0;
    TimePoint since;
  };

  [[nodiscard]] bool fails_again(const Link& link, int round);
  [[nodiscard]] bool is_last_to_hold_state(int accused) const;
  [[nodiscard]] std::map<std::string, std::set<std::string>> separate(std::set<Link> links) const;

  PendingActions& pending_actions_;
  WorkerTable& workers_;
  std::map<std::pair<int, int>, Accusation> accusations_;  ///< By accused and witness.
  Check check_ = Check::kNotAsked;
  std::set<Link> blocked_;
  /// Links that failed for the ranks, but passed the hosts' check afterwards.
  std::map<Link, FlakyLink> flaky_links_;
};

}  // namespace hvdrun::elastic
