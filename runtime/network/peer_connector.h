#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/fd.h"
#include "runtime/control/wait_limit.h"
#include "runtime/ops/roster.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {

/// Carries small messages between any two ranks, in order, over the control links.
class PeerMessenger {
 public:
  virtual ~PeerMessenger() = default;
  virtual void post(int rank, std::string bytes) = 0;
  /// Waits for the next message from `rank`, ignoring the deadline of `wait_limit`. Throws if the
  /// job is aborted, and passes on any exception from `wait_limit`.
  virtual std::string collect(int rank, const WaitLimit& wait_limit = {}) = 0;
};

/// What a rank needs to connect to the ranks of other hosts.
struct PeerOptions {
  int rank = 0;
  std::string address;        ///< Where other hosts reach this one.
  std::vector<int> ports{0};  ///< The ports to listen on; 0 means any port.
  std::string secret;         ///< Known to the ranks of this job alone.
  Duration timeout{};         ///< How long a peer's host may stay silent.
  Settings settings;          ///< For the stall limits.
  Roster roster;              ///< Supplies host names for messages. May be empty.
};

struct PeerSocket {
  Fd socket;  ///< TCP keepalive is enabled.
  std::string address;
};

/// Opens a TCP connection to each of `peers`. Each peer must make the same call, with this rank
/// among its own peers. In each pair the lower rank listens, on one port for all its peers, and
/// only during the call.
///
/// Waits for a late or stopped peer, under the stall check. Throws FailureError at the stall limit,
/// PeerFailure if a peer cannot be reached, and Interrupted once `aborted` returns true.
std::map<int, PeerSocket> connect_peers(const std::set<int>& peers, const PeerOptions& options,
                                        PeerMessenger& post, const std::function<bool()>& aborted);

}  // namespace hvdrun::runtime
