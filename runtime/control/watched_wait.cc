#include "runtime/control/watched_wait.h"

#include <mutex>
#include <vector>

#include "base/log.h"
#include "runtime/control/debugging.h"
#include "runtime/ops/failure.h"

namespace hvdrun::runtime {
namespace {

struct Registry {
  std::mutex mutex;  // Also guards the description of each wait.
  std::vector<const WatchedWait*> waits;
};

/// Never destroyed, since exit handlers wait too.
Registry& registry() {
  static auto* instance = new Registry;
  return *instance;
}

}  // namespace

WatchedWait::WatchedWait(const Settings& settings, int rank, std::string place)
    : settings_(settings), rank_(rank), place_(std::move(place)) {
  const std::lock_guard lock(registry().mutex);
  registry().waits.push_back(this);
}

WatchedWait::~WatchedWait() {
  const std::lock_guard lock(registry().mutex);
  std::erase(registry().waits, this);
}

void WatchedWait::blame(Members culprits, std::string description) {
  culprits_ = std::move(culprits);
  const std::lock_guard lock(registry().mutex);
  description_ = std::move(description);
}

std::string WatchedWait::text() const {
  return description_.empty() ? place_ : sformat("{}, for {}", place_, description_);
}

bool WatchedWait::is_past_limit(TimePoint now) const {
  return settings_.stall_check && settings_.stall_shutdown &&
         now - std::max(since_, last_debugged()) >= *settings_.stall_shutdown;
}

bool WatchedWait::is_past_warning_time(TimePoint now) const {
  return settings_.stall_check && settings_.stall_warning &&
         now - std::max(warned_at_, last_debugged()) >= *settings_.stall_warning;
}

bool WatchedWait::is_due() const {
  const TimePoint now = Clock::now();
  return is_past_limit(now) || is_past_warning_time(now);
}

void WatchedWait::check(bool warns) {
  const TimePoint now = Clock::now();
  const auto message = [&] {
    return sformat("rank {} on {} has waited {:.0f} s in {}", rank_, settings_.host_name,
                   to_seconds(now - since_), text());
  };
  if (is_past_limit(now)) {
    const auto kind = culprits_.empty() ? Failure::Kind::kUnknown : Failure::Kind::kStalled;
    throw FailureError({.kind = kind, .culprits = culprits_, .witness = rank_, .text = message()});
  }
  if (!is_past_warning_time(now)) return;
  warned_at_ = now;
  if (warns) log(LogLevel::kWarning, "{}", message());
}

WaitLimit WatchedWait::during(const WaitLimit& wait_limit) {
  return {wait_limit.deadline, [this, interrupted = wait_limit.interrupted] {
            check();
            return interrupted && interrupted();
          }};
}

std::optional<WatchedWait::Snapshot> WatchedWait::current() {
  const std::lock_guard lock(registry().mutex);
  if (registry().waits.empty()) return std::nullopt;
  const WatchedWait& wait = *registry().waits.back();
  return Snapshot{wait.text(), wait.since_};
}

}  // namespace hvdrun::runtime
