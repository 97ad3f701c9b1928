#pragma once

#include <string>

#include "launcher/agent/sync/exchange.h"
#include "launcher/agent/sync/store.h"
#include "launcher/agent/sync/write_watch.h"

namespace hvdrun::sync {

struct Copy {
  std::string path;
  Record record;
  WriteWatch watch;
};

/// Gives the job a copy of its own, which stays locked in `store`. An earlier copy that no job uses
/// and no rank wrote to is updated in place. Files are never linked between copies. Throws Error.
Copy receive_copy(Store& store, const Offer& offer, Exchange& exchange);

/// Removes the unchanged files of all but the latest few copies that no job uses.
void prune(Store& store, const Copy& own, Exchange& exchange);

/// Throws wire::Malformed unless each entry lies in the root, or in an earlier entry that is a
/// folder. So no path can leave the copy, or pass through a link.
void require_plain_tree(const std::vector<Entry>& entries);

}  // namespace hvdrun::sync
