#include "launcher/restart/restart_rules.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/format.h"

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;

// A job stops restarting after so many failures in a row that each came this soon.
constexpr int kMostQuickFailures = 6;
constexpr Duration kQuick = 15s;
// SIGKILL comes from outside, so it says little about the program unless it comes at once.
constexpr Duration kQuickKill = 1s;
// A program with slow imports takes longer to reach its bug, and then fails with the same message.
constexpr int kMostEqualFailures = 12;
constexpr Duration kSlowStart = 2min;

constexpr Duration kFirstPause = 250ms;
constexpr int kFailuresToSuspect = 2;
// A failure after a run this long has nothing to do with the one before.
constexpr Duration kLongRun = 1h;

std::optional<size_t> place_of(const std::string& host, const FailedAttempt& attempt) {
  const auto found = std::ranges::find(attempt.hosts, host);
  if (found == attempt.hosts.end()) return std::nullopt;
  return found - attempt.hosts.begin();
}

}  // namespace

bool RestartRules::Streak::resembles(const FailedAttempt& attempt) const {
  return attempt.status == status && attempt.ran <= 2 * longest + kQuick;
}

RestartRules::Decision RestartRules::decide(const FailedAttempt& attempt) {
  Decision decision;
  assign_blame(attempt, decision);
  if (!has_restarts_left()) return decision;

  const bool killed = attempt.status == 128 + SIGKILL;
  const bool is_quick = !attempt.lost_a_host && attempt.ran < (killed ? kQuickKill : kQuick);
  quick_failures_ = is_quick ? quick_failures_ + 1 : 0;
  if (std::exchange(last_line_, attempt.last_line) != attempt.last_line) equal_failures_ = 0;
  const bool is_early = !attempt.lost_a_host && !killed && attempt.ran < kSlowStart;
  equal_failures_ = is_early ? equal_failures_ + 1 : 0;

  if (quick_failures_ >= kMostQuickFailures) {
    decision.refusal = sformat("it has failed {} times in a row within {:g} s of its start",
                               quick_failures_, to_seconds(kQuick));
  } else if (equal_failures_ >= kMostEqualFailures) {
    decision.refusal =
        sformat("it has failed {} times in a row with the same error, within {:g} s of its start",
                equal_failures_, to_seconds(kSlowStart));
  } else {
    decision.restart = true;
    ++restarts_;
    if (quick_failures_ >= 2) decision.pause = kFirstPause * (1 << (quick_failures_ - 2));
  }
  return decision;
}

std::string RestartRules::doubted_host() const {
  return has_restarts_left() && streak_.count == kFailuresToSuspect - 1 ? streak_.host : "";
}

void RestartRules::assign_blame(const FailedAttempt& attempt, Decision& decision) {
  if (attempt.ran >= kLongRun) {
    streak_ = {};
    programs_fault_.reset();
  }
  const std::optional<size_t> place = place_of(streak_.host, attempt);
  const bool has_moved = place != streak_.place;
  const bool failed_elsewhere = !attempt.host.empty() && attempt.host != streak_.host;
  if (streak_.count >= kFailuresToSuspect && (!place || (has_moved && failed_elsewhere))) {
    if (!attempt.lost_a_host && streak_.resembles(attempt)) {
      decision.acquitted = streak_.host;
      programs_fault_ = streak_;
    }
    streak_ = {};
  }
  if (attempt.host.empty()) return;
  if (programs_fault_ && !attempt.lost_a_host && programs_fault_->resembles(attempt)) return;

  if (streak_.host != attempt.host) streak_ = {.host = attempt.host};
  const bool follows_host =
      streak_.count > 0 && has_moved && (!attempt.rank || attempt.rank != streak_.rank);
  streak_.is_proven |= attempt.lost_a_host || follows_host;
  streak_.place = place_of(attempt.host, attempt);
  streak_.rank = attempt.rank;
  streak_.status = attempt.status;
  streak_.longest = std::max(streak_.longest, attempt.ran);
  if (++streak_.count < kFailuresToSuspect) return;
  decision.suspect = attempt.host;
  decision.is_proven = streak_.is_proven;
  decision.suspicion = sformat("the last {} failures began there", streak_.count);
}

}  // namespace hvdrun::launcher
