#include "launcher/stall/stall_watch.h"

#include <algorithm>

#include "launcher/stall/mismatch_check.h"
#include "launcher/stall/stall_detector.h"

namespace hvdrun::launcher {

using Depth = Inspector::Depth;
using stall::StallDetector;

// After a mismatch is found, the other ranks get this long to report, or to finish.
constexpr Duration kWaitForMoreCalls = std::chrono::seconds(2);

StallWatch::StallWatch(EventLoop& loop, const JobSpec& spec, Inspector& inspector, Job job)
    : inspector_(inspector),
      job_(std::move(job)),
      detector_(std::make_unique<StallDetector>(spec.stall)),
      mismatch_check_(std::make_unique<stall::MismatchCheck>()),
      is_enabled_(spec.stall.enabled),
      timer_(loop),
      mismatch_timer_(loop) {
  if (!is_enabled_) return;
  self_ = std::make_shared<StallWatch*>(this);
  poll_later({});
}

StallWatch::~StallWatch() = default;

void StallWatch::stop() {
  self_.reset();
  timer_.cancel();
}

void StallWatch::resumed() { detector_->forget(); }

void StallWatch::pause(bool paused) {
  paused_ = paused;
  detector_->forget();
}

std::vector<int> StallWatch::stragglers(const Inspection& now) const {
  return detector_->stragglers(now, Clock::now());
}

bool StallWatch::take_calls(int rank, const std::string& value) {
  if (!is_enabled_) return true;
  const bool was_known = mismatch_check_->has_found();
  bool is_valid = true;
  try {
    for (protocol::GroupCalls& calls : wire::decode<std::vector<protocol::GroupCalls>>(value)) {
      mismatch_check_->add(rank, std::move(calls));
    }
  } catch (const wire::Malformed&) {
    is_valid = false;
  }
  if (!was_known && mismatch_check_->has_found()) {
    mismatch_timer_.after(kWaitForMoreCalls, job_.fail_for_mismatch);
  }
  return is_valid;
}

std::optional<std::string> StallWatch::mismatch() const {
  if (!mismatch_check_->has_found()) return std::nullopt;
  return mismatch_check_->report(inspector_.ranks());
}

void StallWatch::poll_later(Duration time_spent) {
  // At a fixed rate, every sample could fall into the same part of a training step.
  const double jitter = std::uniform_real_distribution(0.75, 1.25)(random_);
  const Duration interval = from_seconds(jitter * to_seconds(detector_->interval(ranks_)));
  timer_.after(std::max(interval - time_spent, interval / 4), [this] { poll(Depth::kQuick); });
}

void StallWatch::poll(Depth depth) {
  const Inspection ranks = inspector_.ranks();
  ranks_ = ranks.size();
  if (paused_ || std::ranges::any_of(ranks, job_.uses_runtime, &InspectedRank::process)) {
    detector_->forget();
    return poll_later({});
  }
  inspector_.inspect(depth, [self = std::weak_ptr(self_), depth,
                             asked_at = Clock::now()](const Inspection& inspection) {
    if (const auto alive = self.lock()) (*alive)->react(inspection, depth, asked_at);
  });
}

void StallWatch::react(const Inspection& inspection, Depth depth, TimePoint asked_at) {
  if (paused_) return poll_later({});
  const TimePoint now = Clock::now();
  const StallDetector::Reaction reaction = detector_->observe(inspection, depth, now);
  for (const std::string& message : reaction.messages) job_.announce(message);
  if (reaction.failure) {
    stop();
    return job_.fail(reaction.failure->report, reaction.failure->host);
  }
  reaction.look_closer ? poll(Depth::kThorough) : poll_later(now - asked_at);
}

}  // namespace hvdrun::launcher
