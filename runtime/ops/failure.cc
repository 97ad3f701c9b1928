#include "runtime/ops/failure.h"

#include "runtime/ops/peer_failure.h"

namespace hvdrun::runtime {

Failure cause_of(const std::exception& error, int rank) {
  if (const auto* known = dynamic_cast<const FailureError*>(&error)) return known->failure();
  const auto* lost = dynamic_cast<const PeerFailure*>(&error);
  return {.kind = lost != nullptr ? lost->kind() : Failure::Kind::kError,
          .culprits = {lost != nullptr ? lost->peer() : rank},
          .witness = rank,
          .text = error.what()};
}

}  // namespace hvdrun::runtime
