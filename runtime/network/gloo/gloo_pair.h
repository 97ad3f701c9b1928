#pragma once

#include <gloo/transport/context.h>

#include <memory>
#include <span>

#include "base/fd.h"

namespace hvdrun::runtime {

/// Runs Gloo's protocol with `peer` over a socket that is already connected. Gloo's own connect()
/// cannot be limited to a port range, cannot be interrupted, and does not authenticate the peer.
///
/// The caller's thread does the reading and writing. Gloo's own thread would cost two wake-ups for
/// each message, and a round trip in which the receiver says that it is ready.
///
/// Not thread-safe, except for socket().
class GlooPair {
 public:
  enum class Outcome { kDone, kBlocked, kLost };

  /// `context` must belong to Gloo's TCP transport, and must outlive this object.
  GlooPair(gloo::transport::Context& context, int peer, Fd socket);
  ~GlooPair();

  /// For polling, and for asking the kernel about the connection.
  [[nodiscard]] int socket() const { return socket_.get(); }

  // write() and read() transfer as much of one message as they can without blocking. After
  // kBlocked, the next call must pass the same message. The memory is accessed only during the
  // calls.

  /// Raises SIGPIPE if the peer has gone.
  Outcome write(std::span<const std::byte> message);
  Outcome read(std::span<std::byte> message);

 private:
  struct Messages;

  gloo::transport::Pair& pair_;
  Fd socket_;  // Gloo holds a duplicate of this descriptor, which Gloo closes on an error.
  std::unique_ptr<Messages> under_way_;
};

}  // namespace hvdrun::runtime
