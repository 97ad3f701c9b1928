#include "runtime/network/peer_connector.h"

#include "base/format.h"
#include "base/net.h"
#include "base/wire.h"
#include "runtime/control/addresses.h"
#include "runtime/control/authentication.h"
#include "runtime/control/frames.h"
#include "runtime/control/socket.h"
#include "runtime/control/watched_wait.h"
#include "runtime/ops/failure.h"
#include "runtime/ops/peer_failure.h"

namespace hvdrun::runtime {
namespace {

/// The listening rank posts this to each peer that is to connect.
struct Endpoint {
  std::string address;
  int32_t port = 0;
  std::string challenge;
  HVDRUN_WIRE_FIELDS(address, port, challenge)

  [[nodiscard]] std::string purpose() const { return "peer " + challenge; }
};

/// The first frame on a connection, signed for the listener's challenge. What follows is Gloo's.
struct Greeting {
  int32_t from = 0;
  std::string address;  // The sender's address, for error messages.
  HVDRUN_WIRE_FIELDS(from, address)
};

std::string describe(const Members& ranks, const PeerOptions& options) {
  return options.roster.size() > 0 ? options.roster.describe(ranks) : "rank " + ranks_text(ranks);
}

Fd connect_to(int peer, const Endpoint& endpoint, const PeerOptions& options,
              const WaitLimit& wait_limit) try {
  Fd socket = connect_tcp(endpoint.address, endpoint.port, wait_limit.at_most(options.timeout));
  const std::string greeting = wire::encode(Greeting{options.rank, options.address});
  send_frame(socket, wire::encode(Signed::make(greeting, options.secret, endpoint.purpose())));
  return socket;
} catch (const net::ConnectError& error) {
  // A peer listens until all have connected, so even a refusal is the network's doing. If the peer
  // has ended instead, the control channel reports that first.
  throw PeerFailure(PeerFailure::Kind::kUnreachable, peer,
                    sformat("cannot connect to rank {} at {}, port {}: {}", peer, endpoint.address,
                            endpoint.port, error.what()));
} catch (const FailureError& error) {
  // A stalled peer's kernel would still accept, so even the stall limit means a network fault.
  throw PeerFailure(PeerFailure::Kind::kUnreachable, peer, error.what());
}

}  // namespace

std::map<int, PeerSocket> connect_peers(const std::set<int>& peers, const PeerOptions& options,
                                        PeerMessenger& post, const std::function<bool()>& aborted) {
  // Each of the three steps waits only for an earlier step of the peers, so no cycle can form.
  WatchedWait wait(options.settings, options.rank, "a connect");
  const WaitLimit wait_limit = wait.during({.interrupted = aborted});
  Members awaited(peers.upper_bound(options.rank), peers.end());
  Fd listener;
  Endpoint own;
  if (!awaited.empty()) {
    listener = listen_for_ranks(options.address, options.ports);
    own = {options.address, local_port(listener), make_nonce()};
    for (const int peer : awaited) post.post(peer, wire::encode(own));
  }

  std::map<int, PeerSocket> sockets;
  for (const int peer : peers) {
    if (peer > options.rank) break;
    const std::string who = describe({peer}, options);
    wait.blame({peer}, who);
    const auto endpoint = wire::decode<Endpoint>(post.collect(peer, wait_limit));
    wait.blame({peer},
               sformat("the link to {} at {}, port {}", who, endpoint.address, endpoint.port));
    sockets[peer] = {connect_to(peer, endpoint, options, wait_limit), endpoint.address};
  }

  const auto blame_awaited = [&] {
    wait.blame(awaited, sformat("{} to connect to {}, port {}", describe(awaited, options),
                                own.address, own.port));
  };
  const auto admit = [&](Fd& socket, std::string_view frame) {
    const auto message = wire::decode<Signed>(frame);
    if (!message.is_authentic(options.secret, own.purpose())) return false;
    const auto greeting = wire::decode<Greeting>(message.bytes);
    if (std::erase(awaited, greeting.from) == 0) return false;
    sockets[greeting.from] = {std::move(socket), greeting.address};
    if (!awaited.empty()) blame_awaited();
    return true;
  };
  if (listener) {
    blame_awaited();
    accept_callers({listener.get()}, awaited.size(), wait_limit,
                   [&](const Fd& /*socket*/) { return admit; });
  }
  for (const auto& [peer, connected] : sockets) keep_alive(connected.socket.get(), options.timeout);
  return sockets;
}

}  // namespace hvdrun::runtime
