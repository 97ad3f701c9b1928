#include "launcher/stall/stall.h"

#include <algorithm>

namespace hvdrun::launcher::stall {
namespace {

using State = RankHistory::State;

/// By rank, whether it is in a group in which one of `waiting` has an unfinished operation. Where
/// the recorder does not show the group, any rank may be needed.
std::vector<bool> needed_by(const std::vector<int>& waiting, const Inspection& inspection) {
  std::vector<bool> needed(inspection.size());
  for (const int rank : waiting) {
    bool knows_group = false;
    for (const protocol::GroupProgress& group : inspection[rank].snapshot->groups) {
      if (!has_unfinished(group)) continue;
      knows_group = !group.ranks.empty();
      if (!knows_group) break;
      for (const int member : group.ranks) {
        if (member >= 0 && member < std::ssize(needed)) needed[member] = true;
      }
    }
    if (knows_group) continue;
    needed.assign(needed.size(), true);
    break;
  }
  return needed;
}

Stall::Kind kind_of_wait(const Stall& stall, const Inspection& inspection,
                         const std::vector<RankHistory>& histories, TimePoint threshold) {
  const auto any_awaited = [&](const auto& condition) {
    return std::ranges::any_of(stall.awaited, [&](int rank) { return condition(histories[rank]); });
  };
  const auto is_frozen = [&](const RankHistory& history) {
    return (history.state() == State::kStopped || history.state() == State::kSilent) &&
           history.worked_at() <= threshold;
  };
  if (any_awaited(is_frozen)) return Stall::Kind::kStuck;
  if (any_awaited([&](const auto& history) { return history.communicated_at() > threshold; })) {
    return Stall::Kind::kPartial;
  }
  // An idle rank may be waiting for the one that works, through a file or a lock.
  if (any_awaited([&](const auto& history) { return has_worked_since(history, threshold); })) {
    return Stall::Kind::kWorking;
  }
  const auto transfers = [&](int rank) { return histories[rank].transferred_at() > threshold; };
  const auto is_cut_off = [&](int rank) {
    return !inspection[rank].snapshot->silent_peers.empty();
  };
  const bool is_slow_transfer = stall.awaited.empty() &&
                                std::ranges::any_of(stall.waiting, transfers) &&
                                std::ranges::none_of(stall.waiting, is_cut_off);
  return is_slow_transfer ? Stall::Kind::kWorking : Stall::Kind::kStuck;
}

/// For a job in which no rank has been waiting for another.
std::optional<Stall> find_standstill(const std::vector<RankHistory>& histories,
                                     TimePoint threshold) {
  Stall stall;
  bool trains = false;
  bool is_stopped = false;
  bool answers = false;
  TimePoint last_work;
  for (int rank = 0; rank < std::ssize(histories); ++rank) {
    const RankHistory& history = histories[rank];
    trains |=
        history.has_used_distributed() || history.activity().task == ActivityKind::kLoadingData;
    is_stopped |= history.state() == State::kStopped;
    stall.awaited.push_back(rank);
    if (history.state() == State::kExited) continue;
    answers |= history.state() != State::kSilent;
    stall.since = std::max(stall.since, history.moved_at());
    last_work = std::max(last_work, history.worked_at());
    if (has_worked_since(history, threshold)) stall.kind = Stall::Kind::kWorking;
  }
  if (stall.kind == Stall::Kind::kStuck) stall.since = last_work;
  if (!(trains || is_stopped) || !answers || stall.since > threshold) return std::nullopt;
  return stall;
}

}  // namespace

bool has_worked_since(const RankHistory& history, TimePoint time) {
  if (history.state() == State::kExited) return false;
  if (history.state() == State::kWaiting) return history.moved_at() > time;
  const bool runs = history.state() == State::kOnItsOwn || history.state() == State::kHoldsGil;
  return history.worked_at() > time || (runs && is_slow_by_nature(history.activity().task));
}

std::optional<Stall> find_stall(const Inspection& inspection,
                                const std::vector<RankHistory>& histories, TimePoint threshold) {
  Stall stall{.since = threshold};
  for (int rank = 0; rank < std::ssize(histories); ++rank) {
    const RankHistory& history = histories[rank];
    if (history.state() != State::kWaiting || history.moved_at() > threshold) continue;
    stall.waiting.push_back(rank);
    stall.since = std::min(stall.since, history.moved_at());
  }
  if (stall.waiting.empty()) return find_standstill(histories, threshold);
  const std::vector<bool> needed = needed_by(stall.waiting, inspection);
  for (int rank = 0; rank < std::ssize(needed); ++rank) {
    if (needed[rank] && !std::ranges::binary_search(stall.waiting, rank)) {
      stall.awaited.push_back(rank);
    }
  }
  stall.kind = kind_of_wait(stall, inspection, histories, threshold);
  // Ranks that began to wait later than the first are no part of the cause.
  std::erase_if(stall.awaited, [&](int rank) {
    const bool waits = histories[rank].state() == State::kWaiting;
    if (!waits || stall.kind == Stall::Kind::kPartial) return false;
    stall.waiting.push_back(rank);
    return true;
  });
  std::ranges::sort(stall.waiting);
  return stall;
}

}  // namespace hvdrun::launcher::stall
