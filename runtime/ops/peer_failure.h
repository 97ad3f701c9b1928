#pragma once

#include <string>

#include "base/error.h"
#include "contract/failure.h"

namespace hvdrun::runtime {

/// Thrown when this rank cannot continue because of another rank or the network path to it.
class PeerFailure : public Error {
 public:
  using Kind = contract::Failure::Kind;

  /// `kind` is kExiting if the peer closed, reset or refused the connection, and kUnreachable if
  /// the network gave no answer or had no route. `peer` is a rank of the whole job.
  PeerFailure(Kind kind, int peer, const std::string& text)
      : Error(text), kind_(kind), peer_(peer) {}

  /// Maps the errno value of a failed connect, read or write to a Kind.
  [[nodiscard]] static Kind kind_of(int code) {
    const bool closed = code == ECONNRESET || code == ECONNREFUSED || code == EPIPE;
    return closed ? Kind::kExiting : Kind::kUnreachable;
  }

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] int peer() const { return peer_; }

 private:
  Kind kind_;
  int peer_;
};

}  // namespace hvdrun::runtime
