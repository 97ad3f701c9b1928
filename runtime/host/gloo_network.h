#pragma once

#include <memory>
#include <string>

#include "base/clock.h"
#include "runtime/host/transfer.h"

namespace hvdrun::runtime {

/// Small messages between any two ranks, in order, over the control channel.
class PostOffice {
 public:
  virtual ~PostOffice() = default;
  virtual void post(int rank, std::string bytes) = 0;
  /// Waits for the next message from `rank`. Throws if the job is aborted.
  virtual std::string collect(int rank) = 0;
};

/// Gloo's TCP transport on `address`. Nothing starts until it is used, and two ranks connect only
/// when they first exchange data.
std::unique_ptr<Network> make_gloo_network(int rank, int size, std::string address,
                                           Duration peer_timeout, PostOffice& post);

}  // namespace hvdrun::runtime
