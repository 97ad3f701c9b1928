#pragma once

#include <memory>

#include "runtime/network/network.h"
#include "runtime/network/peer_connector.h"

namespace hvdrun::runtime {

/// Returns a Network over Gloo's TCP transport. Gloo starts on first use, and two ranks connect
/// only when they first exchange data. A failure of a peer, or of the network path to it, is thrown
/// as PeerFailure.
std::unique_ptr<Network> make_gloo_network(int size, PeerOptions options, PeerMessenger& post);

}  // namespace hvdrun::runtime
