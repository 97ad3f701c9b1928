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
  const auto entry =
      waiting_
          .try_emplace({submit.process_set, sends ? rank : peer, sends ? peer : rank, submit.name})
          .first;
  std::list<End>& ends = entry->second;
  End end{rank, std::move(submit), now};
  if (ends.empty() || ends.front().submit.signature.kind == end.submit.signature.kind) {
    ends.push_back(std::move(end));
    return std::nullopt;
  }
  Pair pair = sends ? meet(end, ends.front()) : meet(ends.front(), end);
  ends.pop_front();
  if (ends.empty()) waiting_.erase(entry);
  return pair;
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

void PairMatcher::depart(int rank, const Failure& departure) {
  std::erase_if(waiting_, [&](const auto& entry) {
    const auto& [set, sender, receiver, name] = entry.first;
    if (sender != rank && receiver != rank) return false;
    for (const End& end : entry.second) {
      if (end.rank != rank) send_departure(output_, end.rank, end.submit.id, departure);
    }
    return true;
  });
}

void PairMatcher::list_unmatched(std::vector<Unmatched>& list) const {
  for (const auto& [key, ends] : waiting_) {
    for (const End& end : ends)
      list.push_back({&end.submit, {end.rank}, {end.submit.signature.peer}, end.since});
  }
}

}  // namespace hvdrun::runtime
