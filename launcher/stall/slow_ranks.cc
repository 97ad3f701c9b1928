#include "launcher/stall/slow_ranks.h"

#include <algorithm>
#include <utility>

#include "launcher/inspection/place_text.h"

namespace hvdrun::launcher::stall {
namespace {

// A sample in which the rank is awaited adds 1, so the score grows if that is so in about half.
constexpr double kWhenNotAwaited = -0.75;
constexpr double kWhenWaitingForOthers = -3;
constexpr int kMostPerWait = 4;
constexpr double kWhenWaitIsLong = -2;
constexpr double kSuspectScore = 5;
constexpr double kClearScore = 12;
constexpr double kHighestScore = 20;
constexpr size_t kMostPlaces = 64;

bool waits_in_step(const RankHistory& history) {
  return history.state() == RankHistory::State::kWaiting &&
         history.activity().task != ActivityKind::kInit;
}

}  // namespace

void SlowRanks::observe(const Inspection& inspection, const std::vector<RankHistory>& histories,
                        TimePoint now) {
  size_t waiting = 0;
  size_t answering = 0;
  TimePoint wait_began = now;
  for (size_t rank = 0; rank < histories.size(); ++rank) {
    answering += inspection[rank].snapshot.has_value();
    if (!waits_in_step(histories[rank])) continue;
    ++waiting;
    wait_began = std::min(wait_began, histories[rank].moved_at());
  }
  for (size_t rank = 0; rank < histories.size(); ++rank) {
    Tally& tally = tallies_[rank];
    const auto& snapshot = inspection[rank].snapshot;
    if (tally.score <= 0) tally = {.since = now};
    ++tally.samples;
    if (!snapshot) {
      tally.score = 0;
    } else if (histories[rank].state() == RankHistory::State::kWaiting) {
      tally.score += 2 * waiting <= answering ? kWhenWaitingForOthers : kWhenNotAwaited;
    } else if (2 * waiting < answering) {
      tally.score += kWhenNotAwaited;
    } else {
      ++tally.times_awaited;
      if (std::exchange(tally.wait_began, wait_began) != wait_began) {
        tally.samples_of_wait = 0;
        tally.wait_is_long = false;
      }
      if (now - wait_began >= stall_time_ && !std::exchange(tally.wait_is_long, true)) {
        tally.score += kWhenWaitIsLong;
      }
      if (++tally.samples_of_wait <= kMostPerWait) {
        tally.score = std::min(tally.score + 1, kHighestScore);
      }
      const protocol::Frame* const place = place_of(*snapshot);
      if (place && tally.places.size() < kMostPlaces) ++tally.places[frame_text(*place, true)];
    }
  }
}

std::vector<int> SlowRanks::suspects() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(tallies_); ++rank) {
    if (tallies_[rank].score >= kSuspectScore) ranks.push_back(rank);
  }
  return ranks;
}

std::vector<SlowRanks::Finding> SlowRanks::findings(TimePoint now) const {
  const auto is_clear = [&](const Tally& tally) {
    return tally.score >= kClearScore && now - tally.since >= stall_time_;
  };
  std::vector<Finding> findings;
  if (std::ranges::none_of(tallies_, is_clear)) return findings;
  for (const int rank : suspects()) {
    const Tally& tally = tallies_[rank];
    const auto usual =
        std::ranges::max_element(tally.places, {}, [](const auto& entry) { return entry.second; });
    findings.push_back({rank, now - tally.since,
                        static_cast<double>(tally.times_awaited) / tally.samples,
                        usual == tally.places.end() ? "" : usual->first});
  }
  return findings;
}

}  // namespace hvdrun::launcher::stall
