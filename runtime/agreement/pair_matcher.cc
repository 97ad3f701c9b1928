#include "runtime/agreement/pair_matcher.h"

#include <algorithm>

#include "runtime/agreement/decision.h"

namespace hvdrun::runtime {

void send_failure(CoordinatorOutput& output, int rank, const Submit& submit, hvdrun_status status,
                  const std::string& why) {
  output.send(
      rank, Batch{.process_set = submit.process_set,
                  .ops = {{.id = submit.id, .status = status, .error = submit.name + ": " + why}}});
}

void send_departure(CoordinatorOutput& output, int rank, uint64_t id, const Failure& departure) {
  output.send(rank, Batch{.ops = {{.id = id, .status = HVDRUN_ABORTED}}, .departure = departure});
}

std::optional<Pair> PairMatcher::submit(int rank, Submit submit, TimePoint now) {
  const bool sends = submit.signature.kind == HVDRUN_SEND;
  const int peer = submit.signature.peer;
  if (submit.exchange && sends) {
    between_halves_.insert(rank);
  } else {
    between_halves_.erase(rank);
  }
  Key key{submit.process_set, submit.name, sends ? peer : rank, sends ? rank : peer};
  if (submit.is_from_any_source()) std::get<3>(key).reset();
  End end{rank, std::move(submit), now, ++arrivals_};
  const auto entry = find_other_end(key, sends);
  if (entry == waiting_.end()) {
    waiting_[std::move(key)].push_back(std::move(end));
    return std::nullopt;
  }
  std::list<End>& ends = entry->second;
  Pair pair = sends ? meet(end, ends.front()) : meet(ends.front(), end);
  ends.pop_front();
  if (ends.empty()) waiting_.erase(entry);
  return pair;
}

PairMatcher::Waiting::iterator PairMatcher::find_other_end(const Key& key, bool sends) {
  auto oldest = waiting_.end();
  const auto consider = [&](Waiting::iterator entry) {
    if (entry == waiting_.end()) return;
    const End& first = entry->second.front();
    if ((first.submit.signature.kind == HVDRUN_SEND) == sends) return;
    if (oldest == waiting_.end() || first.arrival < oldest->second.front().arrival) oldest = entry;
  };
  const auto& [set, name, receiver, sender] = key;
  if (sender) {
    consider(waiting_.find(key));
    if (sends) consider(waiting_.find({set, name, receiver, std::nullopt}));
    return oldest;
  }
  const auto last = waiting_.upper_bound({set, name, receiver, roster_.size()});
  for (auto entry = waiting_.lower_bound(key); entry != last; ++entry) consider(entry);
  return oldest;
}

bool PairMatcher::has_open_exchange(int32_t process_set, const std::set<int>& ranks) const {
  const auto is_open = [&](const End& end) {
    return end.submit.exchange && end.submit.process_set == process_set && ranks.contains(end.rank);
  };
  return std::ranges::any_of(between_halves_, [&](int rank) { return ranks.contains(rank); }) ||
         std::ranges::any_of(waiting_, [&](const auto& entry) {
           return std::ranges::any_of(entry.second, is_open);
         });
}

Pair PairMatcher::meet(End& send, const End& receive) {
  Agreed sent{.id = send.submit.id, .signature = send.submit.signature};
  sent.error = compare_ends(send.submit, send.rank, receive.submit, receive.rank, roster_);
  if (!sent.error.empty()) sent.status = HVDRUN_MISMATCH;
  Agreed received = sent;
  received.id = receive.submit.id;
  received.value = send.rank;
  received.payload = std::move(send.submit.payload);
  if (received.payload) sent.payload.emplace();
  return {send.rank, receive.rank, std::move(sent), std::move(received),
          send.submit.exchange || receive.submit.exchange};
}

void PairMatcher::fail_if(const std::function<std::string(const Submit&)>& why) {
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    entry->second.remove_if([&](const End& end) {
      const std::string reason = why(end.submit);
      if (!reason.empty()) send_failure(output_, end.rank, end.submit, HVDRUN_MISMATCH, reason);
      return !reason.empty();
    });
    entry = entry->second.empty() ? waiting_.erase(entry) : std::next(entry);
  }
}

void PairMatcher::depart(int rank, const Failure& departure,
                         const std::function<bool(int32_t, int)>& has_no_sender) {
  std::erase_if(waiting_, [&](const auto& entry) {
    const auto& [set, name, receiver, sender] = entry.first;
    if (receiver != rank && !(sender ? *sender == rank : has_no_sender(set, receiver)))
      return false;
    for (const End& end : entry.second) {
      if (end.rank != rank) send_departure(output_, end.rank, end.submit.id, departure);
    }
    return true;
  });
}

void PairMatcher::list_unmatched(std::vector<Unmatched>& list) const {
  for (const auto& [key, ends] : waiting_) {
    for (const End& end : ends) {
      const Members missing =
          end.submit.is_from_any_source() ? Members() : Members{end.submit.signature.peer};
      list.push_back({&end.submit, {end.rank}, missing, end.since});
    }
  }
}

}  // namespace hvdrun::runtime
