#include "launcher/stall/stall_detector.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "launcher/stall/diagnosis.h"

namespace hvdrun::launcher::stall {
namespace {

using namespace std::chrono_literals;
using State = RankHistory::State;

constexpr int kWaitLimitFactor = 5;
constexpr Duration kLeastWaitLimit = 60s;
// From the report of a certain deadlock to the end of the job, as in our runtime.
constexpr Duration kDeadlockLimit = 60s;
constexpr Duration kLeastRepeat = 30s;
// A thorough inspection may clear a suspicion that the next quick one raises again.
constexpr Duration kLeastLookInterval = 2s;
constexpr Duration kLongestBackoff = 10min;
// A longer gap between inspections means that the launcher was frozen, perhaps with the whole job.
constexpr Duration kLongestGap = 20s;
// A rank whose collective has failed also leaves its wait, but exits within this time.
constexpr Duration kProofOfRecovery = 3s;
// For `hvdrun status`, a rank is a straggler once others have waited this long.
constexpr Duration kNoticeableWait = 1s;

/// Without a warning time there are no reports, but the limits hold.
Duration stall_time_of(const StallLimits& limits) {
  return limits.warning.value_or(limits.shutdown.value_or(*StallLimits().warning));
}

}  // namespace

void StallDetector::Backoff::postpone(TimePoint now, Duration least_pause) {
  pause = std::max(least_pause, std::min(2 * pause, kLongestBackoff));
  next = now + pause;
}

StallDetector::StallDetector(const StallLimits& limits)
    : limits_(limits),
      stall_time_(stall_time_of(limits)),
      wait_limit_(std::max(kWaitLimitFactor * stall_time_, kLeastWaitLimit)),
      slow_ranks_(0, stall_time_) {}

Duration StallDetector::interval(size_t ranks) const {
  const Duration for_size = std::min<Duration>(static_cast<int64_t>(ranks) * 2ms, 2500ms);
  return std::max(std::clamp<Duration>(stall_time_ / 16, 250ms, 1s), for_size);
}

void StallDetector::forget() {
  processes_.clear();
  histories_.clear();
  episode_.reset();
}

StallDetector::Reaction StallDetector::observe(const Inspection& inspection, Inspector::Depth depth,
                                               TimePoint now) {
  record(inspection, now);
  Reaction reaction;
  notice_recovery(now, reaction);
  const std::optional<Stall> stall = find_stall(inspection, histories_, now - stall_time_);
  if (depth == Inspector::Depth::kQuick) {
    slow_ranks_.observe(inspection, histories_, now);
    notice_slow_ranks(inspection, now, reaction);
    reaction.look_closer = plan_closer_look(stall, now);
  } else {
    if (now >= routine_look_.next) routine_look_.postpone(now, stall_time_);
    stall ? judge(*stall, inspection, now, reaction) : notice_mismatch(inspection, reaction);
  }
  if (!limits_.warning) reaction.messages.clear();
  return reaction;
}

void StallDetector::record(const Inspection& inspection, TimePoint now) {
  // The ranks of an elastic job change.
  if (!std::ranges::equal(processes_, inspection, {}, {}, &InspectedRank::process) ||
      now - observed_at_ > kLongestGap) {
    forget();
    for (const InspectedRank& rank : inspection) processes_.push_back(rank.process);
    histories_.assign(inspection.size(), {stall_time_, now});
    slow_ranks_ = {inspection.size(), stall_time_};
    routine_look_ = {.next = now + stall_time_};
  }
  observed_at_ = now;
  for (size_t rank = 0; rank < inspection.size(); ++rank) {
    histories_[rank].observe(inspection[rank], now);
  }
}

bool StallDetector::is_report_due(const Stall& stall, TimePoint now) const {
  const bool is_stuck = stall.kind == Stall::Kind::kStuck;
  if (!is_stuck && now - stall.since < wait_limit_) return false;
  if (!episode_) {
    const bool recurs =
        stall.awaited == recovery_.awaited && now - stall.since < 2 * recovery_.length;
    return !recurs || now >= recurrence_.next;
  }
  return now >= episode_->next_report || (is_stuck && episode_->stall.kind != Stall::Kind::kStuck);
}

/// How long the stall may last, counted from its beginning.
std::optional<Duration> StallDetector::time_limit(const Stall& stall, bool is_deadlock) const {
  const std::optional<Duration>& limit = limits_.shutdown;
  // As in Horovod, a limit below the warning time does not apply to what may only be slow.
  if (!limit || *limit < stall_time_) {
    if (!is_deadlock || !limits_.ends_deadlocks) return std::nullopt;
    return stall_time_ + limit.value_or(kDeadlockLimit);
  }
  if (stall.kind == Stall::Kind::kStuck) return limit;
  if (stall.kind == Stall::Kind::kPartial || stall.waiting.empty()) return std::nullopt;
  return std::max(*limit, wait_limit_);
}

bool StallDetector::is_over_limit(const Stall& stall, bool is_deadlock, TimePoint now) const {
  const std::optional<Duration> limit = time_limit(stall, is_deadlock);
  return limit && now - stall.since >= *limit;
}

bool StallDetector::plan_closer_look(const std::optional<Stall>& stall, TimePoint now) {
  if (stall && now >= next_stall_look_) {
    const bool may_be_deadlock = stall->kind == Stall::Kind::kStuck && stall->awaited.empty() &&
                                 uncertain_stall_ != stall->since;
    if (is_report_due(*stall, now) || is_over_limit(*stall, may_be_deadlock, now)) {
      next_stall_look_ = now + kLeastLookInterval;
      return true;
    }
  }
  if (now < routine_look_.next) return false;
  return std::ranges::any_of(histories_, [&](const RankHistory& history) {
    const bool may_wait_unseen = history.hides_its_stack() && history.state() != State::kExited &&
                                 now - history.worked_at() >= stall_time_;
    // Some collectives complete although the ranks disagree, which only their entries show.
    const bool has_entries = history.operations() && histories_.size() > 1 && !mismatch_known_;
    return may_wait_unseen || has_entries;
  });
}

void StallDetector::judge(const Stall& stall, const Inspection& inspection, TimePoint now,
                          Reaction& reaction) {
  const Diagnosis diagnosis = diagnose(stall, inspection, histories_, now - stall_time_);
  uncertain_stall_ = diagnosis.is_deadlock ? std::nullopt : std::optional(stall.since);
  const Duration length = now - stall.since;
  const bool is_stuck = stall.kind == Stall::Kind::kStuck;
  if (is_over_limit(stall, diagnosis.is_deadlock, now)) {
    reaction.failure = {sformat("the job was ended after {:.0f} s {}: {}{}", to_seconds(length),
                                diagnosis.is_deadlock ? "in a deadlock" : "without progress",
                                diagnosis.cause, diagnosis.details),
                        diagnosis.host};
    return;
  }
  if (!is_report_due(stall, now)) return;
  std::string report =
      is_stuck
          ? sformat("warning: the job has stalled for {:.0f} s: {}{}", to_seconds(length),
                    diagnosis.cause, diagnosis.details)
          : sformat("note: for {:.0f} s now, {}{}\n  Work is going on, so this may be intended.",
                    to_seconds(length), diagnosis.cause, diagnosis.details);
  if (const std::optional<Duration> limit = time_limit(stall, diagnosis.is_deadlock)) {
    report += sformat(
        "\n  {} in {:.0f} s. --stall-check-shutdown-time-seconds sets that time, and 0 is never.",
        diagnosis.is_deadlock ? "This is a deadlock, so the job will fail"
                              : "Unless it moves, the job will fail",
        to_seconds(*limit - length));
  }
  reaction.messages.push_back(std::move(report));
  episode_ = {stall, {}, now, now + std::max(2 * length, kLeastRepeat)};
  for (const RankHistory& history : histories_) {
    episode_->operations.push_back(history.operations());
  }
}

void StallDetector::notice_recovery(TimePoint now, Reaction& reaction) {
  if (!episode_) return;
  const Stall& stall = episode_->stall;
  size_t running = 0;
  size_t moved = 0;
  bool has_begun_operation = false;
  for (const int rank : stall.waiting.empty() ? stall.awaited : stall.waiting) {
    const RankHistory& history = histories_[rank];
    if (history.state() == State::kExited) continue;
    ++running;
    // Idle ranks have moved once they work, but ranks that spin have been working all along.
    const bool was_idle = stall.waiting.empty() && stall.kind == Stall::Kind::kStuck;
    const TimePoint last_sign = was_idle ? history.worked_at() : history.moved_at();
    moved += history.state() != State::kSilent && last_sign > episode_->reported_at;
    has_begun_operation |= history.operations() > episode_->operations[rank];
  }
  if (moved == 0 || (moved < running && !stall.waiting.empty())) return;
  const TimePoint moving_since = episode_->moving_since.value_or(now);
  episode_->moving_since = moving_since;
  if (!has_begun_operation && now - moving_since < kProofOfRecovery) return;
  reaction.messages.push_back(
      sformat("the job is moving again, after {:.0f} s", to_seconds(moving_since - stall.since)));
  recovery_ = {stall.awaited, moving_since - stall.since};
  recurrence_.postpone(now, kLeastRepeat);
  episode_.reset();
}

void StallDetector::notice_slow_ranks(const Inspection& inspection, TimePoint now,
                                      Reaction& reaction) {
  if (now < slow_notice_.next) return;
  const std::vector<SlowRanks::Finding> findings = slow_ranks_.findings(now);
  bool is_news = false;
  for (const SlowRanks::Finding& finding : findings) {
    is_news |= known_slow_processes_.insert(processes_[finding.rank]).second;
  }
  if (!is_news) return;
  reaction.messages.push_back("note: " + describe_slow_ranks(findings, inspection));
  slow_notice_.postpone(now, wait_limit_);
}

void StallDetector::notice_mismatch(const Inspection& inspection, Reaction& reaction) {
  for (const Divergence& divergence : find_divergences(inspection)) {
    // One that has not completed will be reported as a stall.
    const bool completed =
        std::ranges::all_of(divergence.variants, &Divergence::Variant::finished_anywhere);
    if (!completed || std::exchange(mismatch_known_, true)) continue;
    reaction.messages.push_back("warning: " + describe_mismatch(divergence, inspection));
  }
}

std::vector<int> StallDetector::stragglers(const Inspection& inspection, TimePoint now) const {
  if (!std::ranges::equal(processes_, inspection, {}, {}, &InspectedRank::process)) return {};
  std::vector<RankHistory> histories = histories_;
  for (size_t rank = 0; rank < inspection.size(); ++rank) {
    histories[rank].observe(inspection[rank], now);
  }
  const std::vector<int> suspects = slow_ranks_.suspects();
  std::set<int> ranks(suspects.begin(), suspects.end());
  const std::optional<Stall> stall = find_stall(inspection, histories, now - kNoticeableWait);
  if (stall && !stall->waiting.empty()) {
    for (const int rank : stall->awaited) {
      if (histories[rank].state() != State::kWaiting) ranks.insert(rank);
    }
  }
  return {ranks.begin(), ranks.end()};
}

}  // namespace hvdrun::launcher::stall
