#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/event_loop.h"
#include "base/fd.h"
#include "launcher/protocol/tls_identity.h"

namespace hvdrun::transport {

/// Runs TLS over a connected socket, and relays the plaintext to a local socket. Any callback may
/// destroy the tunnel.
class TlsTunnel {
 public:
  /// With an identity, both ends present a certificate, and the caller must check the peer's
  /// fingerprint before open(). With a shared key, the handshake itself authenticates the peer.
  struct Credentials {
    bool is_server = false;
    const TlsIdentity* identity = nullptr;
    std::string shared_key;
  };
  /// Called when the handshake ends. `error` is empty if it succeeded.
  using HandshakeDone = std::function<void(const std::string& error)>;

  TlsTunnel(EventLoop& loop, Fd socket, const Credentials& credentials,
            HandshakeDone handshake_done);
  /// Sends as much pending data as it can without blocking.
  ~TlsTunnel();

  [[nodiscard]] std::string peer_fingerprint() const;
  /// The handshake failed because the shared keys differ, and not because the connection broke.
  [[nodiscard]] bool keys_differ() const { return keys_differ_; }

  /// Starts relaying, and returns the plaintext end, a blocking socket. `ended` is optional, and is
  /// called once both directions have closed.
  Fd open(std::function<void()> ended = nullptr);

 private:
  struct Tls;

  void shake_hands();
  void relay();
  bool move_outward();
  bool move_inward();

  EventLoop& loop_;
  Fd socket_;
  Fd plain_;
  std::unique_ptr<Tls> tls_;
  FdWatcher socket_watcher_;
  std::unique_ptr<FdWatcher> plain_watcher_;
  HandshakeDone handshake_done_;
  std::function<void()> ended_;
  std::string outgoing_;
  std::string incoming_;
  bool keys_differ_ = false;
  bool sending_ = true;
  bool receiving_ = true;
};

}  // namespace hvdrun::transport
