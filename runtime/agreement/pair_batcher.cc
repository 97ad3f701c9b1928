#include "runtime/agreement/pair_batcher.h"

#include <map>
#include <utility>

namespace hvdrun::runtime {

void PairBatcher::add(Pair pair, TimePoint now) {
  if (!pair.sent.runs_on_gpu() || pair.sender == pair.receiver) {
    std::vector<Pair> alone;
    alone.push_back(std::move(pair));
    return send(std::move(alone));
  }
  if (held_.empty()) deadline_ = now + kLongestHold;
  ranks_.insert({pair.sender, pair.receiver});
  if (!held_.emplace_back(std::move(pair)).exchange) flush();
}

void PairBatcher::flush() {
  for (Pair& pair : held_) {
    pair.sent.signature.staged = pair.received.signature.staged = !has_communicator;
  }
  ranks_.clear();
  deadline_ = TimePoint::max();
  send(std::exchange(held_, {}));
}

void PairBatcher::send(std::vector<Pair> pairs) {
  std::map<int, std::vector<Agreed>> ends;
  for (Pair& pair : pairs) {
    ends[pair.sender].push_back(std::move(pair.sent));
    ends[pair.receiver].push_back(std::move(pair.received));
  }
  for (auto& [rank, ops] : ends) {
    output_.send(rank, Batch{.process_set = process_set_, .ops = std::move(ops)});
  }
}

}  // namespace hvdrun::runtime
