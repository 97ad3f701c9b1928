#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/fd.h"
#include "runtime/control/patience.h"
#include "runtime/ops/roster.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {

/// Small messages between any two ranks, in order, over the control channel.
class PostOffice {
 public:
  virtual ~PostOffice() = default;
  virtual void post(int rank, std::string bytes) = 0;
  /// Waits for the next message from `rank`. Throws if the job is aborted, and whatever
  /// `patience` throws. It has no deadline.
  virtual std::string collect(int rank, const Patience& patience = {}) = 0;
};

/// What a rank needs to connect to the ranks of other hosts.
struct PeerOptions {
  int rank = 0;
  std::string address;        ///< Where other hosts reach this one.
  std::vector<int> ports{0};  ///< To listen on; 0 is any port.
  std::string secret;         ///< Known to the ranks of this job alone.
  Duration timeout{};         ///< For an answer from a peer's kernel.
  Settings settings;          ///< For the stall limits.
  Roster roster;              ///< For the peers' host names, if it is not empty.
};

struct PeerSocket {
  Fd socket;  ///< The kernel probes it while it is idle.
  std::string address;
};

/// Opens a TCP connection to each of `peers`, which must make the same call with this rank among
/// theirs. The lower rank of two listens, on one port for all its peers, and only during the call.
///
/// A peer that is late or stopped is waited for, and the wait is watched. Throws FailureError at
/// the stall limit, PeerFailure if a peer cannot be reached, and Interrupted once `aborted` returns
/// true.
std::map<int, PeerSocket> connect_peers(const std::set<int>& peers, const PeerOptions& options,
                                        PostOffice& post, const std::function<bool()>& aborted);

}  // namespace hvdrun::runtime
