#include "runtime/network/peer_connector.h"

#include "base/format.h"
#include "base/net.h"
#include "base/wire.h"
#include "runtime/control/addresses.h"
#include "runtime/control/frames.h"
#include "runtime/control/socket.h"
#include "runtime/ops/peer_failure.h"

namespace hvdrun::runtime {
namespace {

/// The listening rank posts this to each peer that is to connect.
struct Endpoint {
  std::string address;
  int32_t port = 0;
  HVDRUN_WIRE_FIELDS(address, port)
};

/// The first frame on a connection. What follows is Gloo's.
struct Greeting {
  std::string secret;
  int32_t from = 0;
  int32_t to = 0;
  std::string address;  // The sender's, for messages.
  HVDRUN_WIRE_FIELDS(secret, from, to, address)
};

Fd connect_to(int peer, const Endpoint& endpoint, const PeerOptions& options,
              const Patience& patience) try {
  Fd socket = connect_tcp(endpoint.address, endpoint.port, patience.at_most(options.timeout));
  send_frame(socket, wire::encode(Greeting{options.secret, options.rank, peer, options.address}));
  return socket;
} catch (const net::ConnectError& error) {
  // A peer listens until all have connected, so even a refusal is the network's doing. If the peer
  // has ended instead, the control channel reports that first.
  throw PeerFailure(PeerFailure::Kind::kUnreachable, peer,
                    sformat("cannot connect to rank {} at {}, port {}: {}", peer, endpoint.address,
                            endpoint.port, error.what()));
}

}  // namespace

std::map<int, PeerSocket> connect_peers(const std::set<int>& peers, const PeerOptions& options,
                                        PostOffice& post, const std::function<bool()>& aborted) {
  // Each of the three steps waits only for an earlier step of the peers, so no cycle can form.
  const Patience patience{.interrupted = aborted};
  const std::set<int> higher(peers.upper_bound(options.rank), peers.end());
  Fd listener;
  if (!higher.empty()) {
    listener = listen_for_ranks(options.address, options.ports);
    const std::string own = wire::encode(Endpoint{options.address, local_port(listener)});
    for (const int peer : higher) post.post(peer, own);
  }

  std::map<int, PeerSocket> sockets;
  for (const int peer : peers) {
    if (higher.contains(peer)) break;
    const auto endpoint = wire::decode<Endpoint>(post.collect(peer));
    sockets[peer] = {connect_to(peer, endpoint, options, patience), endpoint.address};
  }

  const auto admit = [&](Fd& socket, std::string_view frame) {
    const auto [secret, from, to, address] = wire::decode<Greeting>(frame);
    return secret == options.secret && to == options.rank && higher.contains(from) &&
           sockets.emplace(from, PeerSocket{std::move(socket), address}).second;
  };
  if (listener) accept_guests({listener.get()}, higher.size(), patience, admit);
  for (const auto& [peer, connected] : sockets) keep_alive(connected.socket.get(), options.timeout);
  return sockets;
}

}  // namespace hvdrun::runtime
