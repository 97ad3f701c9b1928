#pragma once

#include <gloo/transport/context.h>

#include "base/fd.h"

namespace hvdrun::runtime {

/// Has Gloo carry the data for `peer` on a socket that we connected. Gloo's own connect() cannot be
/// held to a range of ports, be interrupted or tell a stranger from the peer. Thread-safe.
class GlooPair {
 public:
  /// `context` must be of the TCP transport, and outlive this object.
  GlooPair(gloo::transport::Context& context, int peer, Fd socket);

  /// For asking the kernel about the connection.
  [[nodiscard]] int socket() const { return socket_.get(); }

  /// Whether Gloo has given the connection up. False while Gloo is busy with it.
  [[nodiscard]] bool is_closed() const;

 private:
  gloo::transport::Pair& pair_;
  Fd socket_;  // Gloo has a duplicate, which it closes on an error.
};

}  // namespace hvdrun::runtime
