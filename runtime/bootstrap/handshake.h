#pragma once

#include <memory>
#include <vector>

#include "runtime/agreement/tree_shape.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/control/link.h"
#include "runtime/network/peer_connector.h"
#include "runtime/ops/roster.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {

/// The result of the handshake for one rank: the job's layout, and this rank's links.
struct Connection {
  int rank = 0;
  Roster roster;
  Roster sharing;  ///< Like `roster`, but each "host" is a group of ranks that share memory.
  std::vector<std::unique_ptr<Link>> links;  ///< Indexed by rank.
  /// The memory for LocalTransport. Empty if no other rank shares memory with this rank.
  Fd local_memory;
  PeerOptions peer_options;
  std::optional<TreeShape> tree;  ///< If set, `links` also reach the rank's parent and children.
};

/// Connects every rank to rank 0 and to its neighbours in the agreement tree, and sets up shared
/// memory among the ranks of each host. Waits for late ranks until the stall limit. Throws Error or
/// Interrupted.
Connection connect_ranks(Bootstrap& bootstrap, int rank, int size, const Settings& settings,
                         const WaitLimit& wait_limit, const Access& access = {});

}  // namespace hvdrun::runtime
