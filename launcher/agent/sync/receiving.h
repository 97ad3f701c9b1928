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

/// Gives the job its own copy of the launcher's folder, which stays locked in `store`. If there is
/// an earlier copy that no job uses and no rank wrote to, it is updated in place. Files are never
/// linked between copies. Throws Error.
Copy receive_copy(Store& store, const Offer& offer, Exchange& exchange);

/// Removes the unchanged files from old copies. Skips the latest few copies, and those in use.
void prune(Store& store, const Copy& own, Exchange& exchange);

/// Throws wire::Malformed unless each entry's parent is the root or an earlier folder entry. This
/// ensures that no path leaves the copy or passes through a symbolic link.
void require_plain_tree(const std::vector<Entry>& entries);

}  // namespace hvdrun::sync
