#include "runtime/diagnosis/hang_watch.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "runtime/diagnosis/hang_text.h"
#include "runtime/diagnosis/stuck_transfer.h"

namespace hvdrun::runtime {

void HangWatch::on_report(int rank, Report report, TimePoint now) {
  if (index_in(present_, rank) < 0) return;
  disturbed_ |= report.events != reports_[rank].events;
  reports_[rank] = std::move(report);
  if (reports_[rank].round == round_ && ++answered_ == std::ssize(present_)) diagnose(now);
}

void HangWatch::on_released(int rank) {
  std::erase(present_, rank);
  if (round_ > 0 && reports_[rank].round == round_) --answered_;
  reports_[rank] = {};
  disturbed_ = true;
}

bool HangWatch::any_rank_waits() const {
  return std::ranges::any_of(present_, [&](int rank) {
    return answers(rank) && (reports_[rank].blocked_in || reports_[rank].busy);
  });
}

std::string HangWatch::stack_of(const Members& ranks) const { return stack_text(reports_, ranks); }

void HangWatch::diagnose(TimePoint now) {
  // A GPU that is still at work may release operations that are held back for fusion.
  const bool quiet = std::ranges::all_of(present_, [&](int rank) {
    const Report& report = reports_[rank];
    return report.blocked_in && !report.busy && report.transfer.awaited.empty();
  });
  const bool confirmed = quiet && !disturbed_ && quiet_round_ > 0 && quiet_round_ + 1 == round_;
  if (!quiet || disturbed_) standstill_since_ = certain_since_ = std::nullopt;
  quiet_round_ = quiet ? round_ : 0;
  disturbed_ = false;
  if (!confirmed) return;

  const bool certain = ranks_that_may_submit().empty();
  const bool is_news = !standstill_since_ || (certain && !certain_since_);
  if (!standstill_since_) standstill_since_ = now;
  certain_since_ = certain ? std::optional(certain_since_.value_or(now)) : std::nullopt;
  if (!is_news) return;
  stall_warned_at_ = now;
  const std::optional<Duration> limit = settings_.deadlock_shutdown;
  output_.warn(
      standstill_text() +
      (certain && limit
           ? sformat("\n  The job will fail in {:.0f} s. --stall-check-shutdown-time-seconds "
                     "sets that time, and 0 is never.",
                     to_seconds(*limit))
           : ""));
}

Members HangWatch::ranks_that_may_submit() const {
  Members ranks;
  for (const int rank : present_) {
    const std::optional<Inspection>& inspection = reports_[rank].inspection;
    if (!inspection || !inspection->other_threads.empty()) ranks.push_back(rank);
  }
  return ranks;
}

std::string HangWatch::standstill_text() const {
  const Members unsure = ranks_that_may_submit();
  const std::string details = waits_text(reports_, present_, roster_) +
                              divergence_text(reports_, matcher_.unmatched(), roster_) +
                              stack_text(reports_, odd_ones_out(reports_));
  if (unsure.empty())
    return "deadlock: every rank is waiting, and no operation can complete" + details;
  const std::optional<Inspection>& inspection = reports_[unsure[0]].inspection;
  return sformat(
      "every rank is waiting, and nothing can complete unless another thread submits{}\n"
      "  The job goes on, since a thread of {} still might{}.",
      details, roster_.describe(unsure),
      inspection ? sformat(" ({})", inspection->other_threads) : "");
}

std::optional<Failure> HangWatch::tick(TimePoint now) {
  if (!settings_.stall_check) return std::nullopt;
  const bool still_stuck = certain_since_ && !disturbed_ && quiet_round_ == round_;
  if (still_stuck && settings_.deadlock_shutdown &&
      now - *certain_since_ >= *settings_.deadlock_shutdown) {
    return Failure{.text = standstill_text()};
  }
  if (auto cause = check_stalls(now)) return cause;
  just_probed_ = std::exchange(overdue_, false) || failure_put_off_ > 0;
  if (!just_probed_) return std::nullopt;
  warn_of_silence(now);
  // A rank that stops in the middle of a transfer leaves no unmatched operation to time.
  if (const auto limit = settings_.stall_shutdown;
      limit && !reported_silent_.empty() && now - silent_since_ >= *limit) {
    return blame_silent(join(silence_messages(), "\n  "));
  }
  ++round_;
  answered_ = 0;
  for (const int rank : present_) output_.send(rank, Probe{round_});
  return std::nullopt;
}

Members HangWatch::ranks_where_silent(bool silent) const {
  Members ranks = present_;
  std::erase_if(ranks, [&](int rank) { return is_silent(rank) != silent; });
  return ranks;
}

bool HangWatch::all_answered_or_silent() const {
  return just_probed_ && answered_ + std::ssize(ranks_where_silent(true)) == std::ssize(present_);
}

/// One message for the stopped ranks and one for the unreachable ranks, if there are any.
std::vector<std::string> HangWatch::silence_messages() const {
  std::vector<std::string> messages;
  for (const bool reachable : {true, false}) {
    Members ranks = ranks_where_silent(true);
    std::erase_if(ranks, [&](int rank) { return output_.host_answers(rank) != reachable; });
    if (!ranks.empty()) messages.push_back(silence_text(ranks, reachable, roster_));
  }
  return messages;
}

void HangWatch::warn_of_silence(TimePoint now) {
  const Members silent = ranks_where_silent(true);
  if (std::exchange(reported_silent_, silent) == silent) return;
  silent_since_ = now - kSilentHeartbeats * kHeartbeat;
  for (const std::string& message : silence_messages())
    output_.warn(message + waits_text(reports_, ranks_where_silent(false), roster_));
}

std::optional<Failure> HangWatch::check_stalls(TimePoint now) {
  // A deadlock has its own limit, and a report that says more.
  if (certain_since_ && !disturbed_ && quiet_round_ == round_) return std::nullopt;
  if (const auto limit = settings_.stall_shutdown) {
    // A short limit can expire before a rank counts as silent. That rank would be the real cause,
    // so wait until every rank has answered or is silent.
    if (std::optional<Failure> cause = stall(*limit, now)) {
      if (all_answered_or_silent() || ++failure_put_off_ > kSilentHeartbeats) return cause;
      return std::nullopt;
    }
    failure_put_off_ = 0;
  }
  const auto limit = settings_.stall_warning;
  if (!limit || (stall_warned_at_ && now - *stall_warned_at_ < *limit)) return std::nullopt;
  if (const std::optional<Failure> cause = stall(*limit, now)) {
    output_.warn(cause->text);
    stall_warned_at_ = now;
  }
  return std::nullopt;
}

std::optional<Failure> HangWatch::stall(Duration limit, TimePoint now) const {
  if (std::optional<Failure> cause = stuck_transfer(limit)) return cause;
  std::vector<Unmatched> stalled = matcher_.unmatched();
  std::erase_if(stalled, [&](const Unmatched& op) { return now - op.since < limit; });
  if (stalled.empty()) return std::nullopt;
  Failure cause = stall_cause(stalled[0].missing);
  cause.text = sformat("operations have stalled for over {:.0f} s:{}{}", to_seconds(limit),
                       unmatched_text(stalled, roster_), cause.text);
  return cause;
}

std::optional<Failure> HangWatch::stuck_transfer(Duration limit) const {
  if (!just_probed_) return std::nullopt;  // The reports are old.
  Members answering = present_;
  std::erase_if(answering, [&](int rank) { return !answers(rank); });
  return find_stuck_transfer(reports_, answering, limit, roster_);
}

/// The missing ranks may themselves be waiting for a silent or slow rank.
Failure HangWatch::stall_cause(const Members& missing) const {
  if (const auto messages = silence_messages(); !messages.empty()) {
    return blame_silent(waits_text(reports_, ranks_where_silent(false), roster_) + "\n  " +
                        join(messages, "\n  "));
  }
  for (Members slow : {missing, present_}) {
    std::erase_if(slow, [&](int rank) { return !answers(rank) || reports_[rank].blocked_in; });
    if (slow.empty()) continue;
    return {.kind = Failure::Kind::kStalled,
            .culprits = slow,
            .text = sformat("\n  Not every rank is waiting: {} {} busy elsewhere.{}",
                            roster_.describe(slow), slow.size() == 1 ? "is" : "are",
                            stack_text(reports_, slow))};
  }
  // A missing rank that only waits for another operation is no more at fault than the rest.
  Members culprits = missing;
  std::erase_if(culprits, [&](int rank) { return answers(rank) && !reports_[rank].busy; });
  return {.kind = culprits.empty() ? Failure::Kind::kUnknown : Failure::Kind::kStalled,
          .culprits = culprits,
          .text = waits_text(reports_, missing, roster_)};
}

Failure HangWatch::blame_silent(std::string text) const {
  const Members silent = ranks_where_silent(true);
  const bool stopped =
      std::ranges::any_of(silent, [&](int rank) { return output_.host_answers(rank); });
  return {.kind = stopped ? Failure::Kind::kStalled : Failure::Kind::kUnreachable,
          .culprits = silent,
          .text = std::move(text)};
}

}  // namespace hvdrun::runtime
