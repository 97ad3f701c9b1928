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

/// Decides who must leave when ranks say that others do not answer.
///
/// A rank cannot tell a peer that hangs from a link that is cut, nor which end of the link is at
/// fault. So the hosts first call each other. If links are down, the fewest hosts go that leave the
/// rest connected. If none is, an accused worker that does not come back has hung.
class Suspects {
 public:
  struct Verdict {
    std::map<std::string, std::set<std::string>> cut_off;  ///< With the peers that each has lost.
    std::set<int> hung;
  };

  Suspects(Agenda& agenda, WorkerTable& workers) : agenda_(agenda), workers_(workers) {}

  /// Both are workers. `stalled` means that the stall limit has passed.
  void accuse(int witness, int accused, bool stalled);
  void links_checked(const std::vector<Link>& blocked);

  /// Nothing while the evidence is still coming in. Each accusation is judged once.
  std::optional<Verdict> judge(int round);

 private:
  enum class Check { kNotAsked, kRunning, kDone };

  struct Accusation {
    Link link;
    bool stalled = false;
    TimePoint hung_at;  ///< The accused has hung if it is not back by then.
  };

  struct Doubt {
    int round = 0;
    TimePoint since;
  };

  [[nodiscard]] bool fails_again(const Link& link, int round);
  [[nodiscard]] bool is_last_to_hold_state(int accused) const;
  [[nodiscard]] std::map<std::string, std::set<std::string>> separate(std::set<Link> links) const;

  Agenda& agenda_;
  WorkerTable& workers_;
  std::map<std::pair<int, int>, Accusation> accusations_;  ///< By accused and witness.
  Check check_ = Check::kNotAsked;
  std::set<Link> blocked_;
  /// The links that ranks could not use, though their hosts then could.
  std::map<Link, Doubt> doubted_;
};

}  // namespace hvdrun::elastic
