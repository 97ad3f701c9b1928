#include "runtime/host/peer_connector.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/format.h"
#include "base/wire.h"
#include "runtime/control/addresses.h"
#include "runtime/control/frames.h"
#include "runtime/control/socket.h"
#include "runtime/peer_failure.h"

namespace hvdrun::runtime {
namespace {

/// The listening rank posts this to each peer that is to connect.
struct Endpoint {
  std::string address;
  int32_t port = 0;
  HVDRUN_WIRE_FIELDS(address, port)
};

/// The first frame on a connection. An empty frame accepts it, and the rest is Gloo's.
struct Greeting {
  std::string secret;
  int32_t from = 0;
  int32_t to = 0;
  std::string address;  // The sender's, for messages.
  HVDRUN_WIRE_FIELDS(secret, from, to, address)
};

/// Has the kernel end the connection once the peer's kernel has not answered for `limit`. Zero
/// lifts the limit.
void limit_silence(const Fd& socket, Duration limit) {
  const auto milliseconds = static_cast<int>(to_seconds(limit) * 1000);
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
}

/// A peer listens until all have connected, so even a refusal is the network's doing. If the peer
/// has ended instead, the control channel reports that first.
template <typename Step>
void reaching(int peer, const Endpoint& endpoint, Step step) try {
  step();
} catch (const Error& error) {
  throw PeerFailure(PeerFailure::Kind::kUnreachable, peer,
                    sformat("cannot connect to rank {} at {}, port {}: {}", peer, endpoint.address,
                            endpoint.port, error.what()));
}

}  // namespace

std::map<int, PeerSocket> connect_peers(const std::set<int>& peers, const PeerOptions& options,
                                        PostOffice& post, const std::function<bool()>& aborted) {
  // Each of the four steps waits only for an earlier step of the peers, so no cycle can form.
  const Patience patience{.interrupted = aborted};
  const std::set<int> higher(peers.upper_bound(options.rank), peers.end());
  Fd listener;
  if (!higher.empty()) {
    listener = listen_for_ranks(options.address, options.ports);
    const std::string own = wire::encode(Endpoint{options.address, local_port(listener)});
    for (const int peer : higher) post.post(peer, own);
  }

  std::map<int, PeerSocket> sockets;
  std::map<int, Endpoint> lower;
  for (const int peer : peers) {
    if (higher.contains(peer)) break;
    const Endpoint& endpoint = lower[peer] = wire::decode<Endpoint>(post.collect(peer));
    reaching(peer, endpoint, [&] {
      Fd socket = connect_tcp(endpoint.address, endpoint.port, patience.at_most(options.timeout));
      keep_alive(socket.get(), options.timeout);
      limit_silence(socket, options.timeout);
      send_frame(socket,
                 wire::encode(Greeting{options.secret, options.rank, peer, options.address}));
      sockets[peer] = {std::move(socket), endpoint.address};
    });
  }

  const auto admit = [&](Fd& socket, std::string_view frame) {
    const auto [secret, from, to, address] = wire::decode<Greeting>(frame);
    if (secret != options.secret || to != options.rank || !higher.contains(from) ||
        sockets.contains(from)) {
      return false;
    }
    keep_alive(socket.get(), options.timeout);
    try {
      send_frame(socket, "");
    } catch (const Error& error) {
      throw PeerFailure(PeerFailure::Kind::kExiting, from, error.what());
    }
    sockets[from] = {std::move(socket), address};
    return true;
  };
  if (listener) accept_guests({listener.get()}, higher.size(), patience, admit);
  listener.reset();

  for (const auto& [peer, endpoint] : lower) {
    const Fd& socket = sockets[peer].socket;
    reaching(peer, endpoint, [&] { receive_frame(socket, patience); });
    limit_silence(socket, {});
  }
  return sockets;
}

}  // namespace hvdrun::runtime
