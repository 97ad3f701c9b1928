#pragma once

#include <string>

#include "runtime/ops/messages.h"

namespace hvdrun::runtime {

/// The actions that the coordinator asks its owner to carry out. No method may call back into the
/// coordinator.
class CoordinatorOutput {
 public:
  virtual ~CoordinatorOutput() = default;

  virtual void send(int rank, const ToRank& message) = 0;
  virtual void warn(const std::string& text) = 0;
  /// Whether that rank's host still acknowledges our packets.
  virtual bool host_answers(int rank) = 0;

  /// Timeline events. on_submitted() is called for each rank's submission, with `first` set for the
  /// earliest. on_agreed() is called once all members have submitted.
  virtual void on_submitted(const Submit& /*submit*/, int /*rank*/, bool /*first*/) {}
  virtual void on_agreed(const std::string& /*name*/) {}
  /// Whether a timeline is being written. A timeline needs each rank's submission separately, so
  /// the ranks must not vote.
  [[nodiscard]] virtual bool watches_submissions() const { return false; }
};

}  // namespace hvdrun::runtime
