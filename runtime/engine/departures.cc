#include "runtime/engine/departures.h"

#include <algorithm>

#include "base/format.h"

namespace hvdrun::runtime {

Departures::Departures(const Roster& roster, CoordinatorOutput& output, Options options)
    : roster_(roster),
      output_(output),
      options_(std::move(options)),
      stages_(roster.size(), Stage::kPresent) {}

void Departures::leave(const Members& ranks, TimePoint now) {
  for (const int rank : ranks) {
    stages_[rank] = Stage::kLeaving;
    next_leavers_.push_back(rank);
  }
  if (leavers_.empty()) begin_drain(now);
}

void Departures::begin_drain(TimePoint now) {
  leavers_ = std::exchange(next_leavers_, {});
  deadline_ = now + options_.limit;
  ++number_;
  for (int rank = 0; rank < roster_.size(); ++rank) {
    if (is_released(rank)) continue;
    undrained_[rank] = std::nullopt;
    output_.send(rank, Drain{number_});
  }
}

void Departures::end_drain(TimePoint now) {
  undrained_.clear();
  for (const int rank : std::exchange(leavers_, {})) {
    stages_[rank] = Stage::kReleased;
    ++released_;
    options_.release(rank);
  }
  if (!next_leavers_.empty()) begin_drain(now);
}

void Departures::on_drained(int rank, uint64_t number, TimePoint now) {
  if (number == number_ && undrained_.erase(rank) > 0 && undrained_.empty()) end_drain(now);
}

void Departures::on_sign_of_life(int rank, TimePoint now) {
  if (const auto found = undrained_.find(rank); found != undrained_.end()) found->second = now;
}

std::optional<Failure> Departures::tick(TimePoint now) {
  if (leavers_.empty()) return std::nullopt;
  // A rank that still sends heartbeats is only delayed, by a long transfer or by a silent rank.
  Members undrained;
  Members silent;
  for (const auto& [rank, heard_at] : undrained_) {
    undrained.push_back(rank);
    if (!heard_at || now - *heard_at > kWaitForCause) silent.push_back(rank);
  }
  if (now >= deadline_) {
    const auto has_drained = [&](int rank) { return !undrained_.contains(rank); };
    if (!options_.strict && std::ranges::all_of(leavers_, has_drained)) {
      end_drain(now);
      return std::nullopt;
    }
    if (!silent.empty()) {
      return Failure{
          .kind = Failure::Kind::kStalled,
          .culprits = silent,
          .text = sformat("{} kept the others waiting in shutdown", roster_.describe(silent))};
    }
    if (options_.strict)
      return Failure{.text = "the ranks did not finish their transfers at shutdown"};
  }
  const Awaited awaited{roster_.describe(silent.empty() ? undrained : silent)};
  for (const int rank : leavers_) output_.send(rank, awaited);
  for (const int rank : next_leavers_) output_.send(rank, awaited);
  return std::nullopt;
}

}  // namespace hvdrun::runtime
