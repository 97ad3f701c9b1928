#pragma once

#include "runtime/ops/messages.h"

/// How a rank's message affects voting in the agreement tree. The ranks and the coordinator must
/// classify each message in the same way.
namespace hvdrun::runtime {

enum class TreeEffect : uint8_t {
  kNone,        ///< It goes straight to the coordinator, and may overtake the rank's votes.
  kVote,        ///< It goes through the tree while the ranks vote.
  kEndsVoting,  ///< It goes straight to the coordinator, which must know the rank's votes first.
};

inline TreeEffect tree_effect(const Submit& submit) {
  // The coordinator learns of an incomplete vote too late to enforce a shorter timeout than this.
  constexpr Duration kShortTimeout = std::chrono::seconds(3);
  const OperationTraits& traits = traits_of(submit.signature.kind);
  if (traits.number == HVDRUN_JOIN) return TreeEffect::kEndsVoting;
  if (submit.process_set != 0 || traits.is_pairwise() || traits.job_wide || traits.takes_ranks)
    return TreeEffect::kNone;
  const std::optional<Duration> timeout = submit.call ? submit.call->timeout() : std::nullopt;
  return timeout && *timeout < kShortTimeout ? TreeEffect::kEndsVoting : TreeEffect::kVote;
}

inline TreeEffect tree_effect(const ToCoordinator& message) {
  if (const auto* submit = std::get_if<Submit>(&message)) return tree_effect(*submit);
  return std::holds_alternative<Leave>(message) ? TreeEffect::kEndsVoting : TreeEffect::kNone;
}

}  // namespace hvdrun::runtime
