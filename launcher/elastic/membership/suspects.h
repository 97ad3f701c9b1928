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
    std::vector<int> hung;
  };

  Suspects(Agenda& agenda, WorkerTable& workers) : agenda_(agenda), workers_(workers) {}

  /// Both are workers. `stalled` means that the stall limit has passed.
  void accuse(int witness, int accused, bool stalled);
  void links_checked(const std::vector<Link>& blocked);

  /// Nothing while the evidence is still coming in. Each accusation is judged once.
  std::optional<Verdict> judge();

 private:
  struct Accusation {
    int witness = 0;
    int accused = 0;
    Link link;
    TimePoint hung_at;  ///< If it has not come back by then.
  };

  [[nodiscard]] std::map<std::string, std::set<std::string>> separate(std::set<Link> links) const;

  Agenda& agenda_;
  WorkerTable& workers_;
  std::vector<Accusation> accusations_;
  bool checking_ = false;
  std::set<Link> blocked_;
  /// When ranks last could not use a link that their hosts could.
  std::map<Link, TimePoint> doubted_;
};

}  // namespace hvdrun::elastic
