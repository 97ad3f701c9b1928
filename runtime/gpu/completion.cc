#include "runtime/gpu/completion.h"

#include "runtime/ops/types.h"

namespace hvdrun::gpu {

void Completion::set_event(SharedEvent event) {
  event_ = std::move(event);
  has_event_ = true;
}

bool Completion::check() {
  if (!has_event_) return false;
  if (!event_) return !is_pending();
  if (!event_->reached()) return false;
  if (!is_pending()) return true;
  try {
    communicator_->throw_if_failed();
  } catch (const Error&) {
    if (is_pending()) throw;  // Otherwise the communicator was aborted after the batch had ended.
  }
  State pending = State::kPending;
  state_.compare_exchange_strong(pending, State::kSucceeded);
  return true;
}

bool Completion::fail(const std::string& reason) {
  reason_ = reason;
  State pending = State::kPending;
  return state_.compare_exchange_strong(pending, State::kFailed);
}

void Completion::throw_if_failed() const {
  if (state_ == State::kFailed) throw runtime::StatusError(HVDRUN_ABORTED, reason_);
}

}  // namespace hvdrun::gpu
