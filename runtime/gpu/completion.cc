#include "runtime/gpu/completion.h"

#include "runtime/ops/types.h"

namespace hvdrun::gpu {

void Completion::set_event(SharedEvent event) {
  event_ = std::move(event);
  has_event_ = true;
}

bool Completion::check() {
  if (!has_event_) return false;
  if (!event_) return !is_open();
  if (!event_->reached()) return false;
  if (!is_open()) return true;
  try {
    communicator_->throw_if_failed();
  } catch (const Error&) {
    if (is_open()) throw;  // Otherwise it was only aborted, after the verdict.
  }
  Verdict open = Verdict::kOpen;
  verdict_.compare_exchange_strong(open, Verdict::kSound);
  return true;
}

bool Completion::fail(const std::string& reason) {
  reason_ = reason;
  Verdict open = Verdict::kOpen;
  return verdict_.compare_exchange_strong(open, Verdict::kFailed);
}

void Completion::throw_if_failed() const {
  if (verdict_ == Verdict::kFailed) throw runtime::StatusError(HVDRUN_ABORTED, reason_);
}

}  // namespace hvdrun::gpu
