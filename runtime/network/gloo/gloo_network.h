#pragma once

#include <memory>

#include "runtime/network/network.h"
#include "runtime/network/peer_connector.h"

namespace hvdrun::runtime {

/// Gloo's TCP transport. Nothing starts until it is used, and two ranks connect only when they
/// first exchange data. A failure of a peer, or of the way to it, is thrown as a PeerFailure.
std::unique_ptr<Network> make_gloo_network(int size, PeerOptions options, PostOffice& post);

}  // namespace hvdrun::runtime
