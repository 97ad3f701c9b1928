#include "runtime/agreement/batcher.h"

#include <algorithm>

namespace hvdrun::runtime {
namespace {

bool can_fuse(const Decision& first, const Decision& second) {
  const Signature& a = first.agreed.signature;
  const Signature& b = second.agreed.signature;
  return a.kind == b.kind && a.reduction == b.reduction && a.peer == b.peer &&
         a.device == b.device && !a.staged && !b.staged &&
         first.is_from_vote() == second.is_from_vote();
}

}  // namespace

void Batcher::add(Decision decision) {
  // A rank matches a shared answer to its oldest vote of that name, so these answers stay in order.
  for (Queue* queue : {&cpu_, &gpu_}) {
    if (decision.is_from_vote() && queue->held_votes.contains(decision.name)) flush(*queue);
  }
  if (decision.agreed.needs_transfer()) {
    const bool on_gpu = decision.agreed.runs_on_gpu();
    Queue& queue = on_gpu ? gpu_ : cpu_;
    queue.held_bytes += decision.bytes;
    const bool is_bucket =
        queue.held_bytes >= std::min(kGpuBucketBytes, fusion_bytes_) ||
        (decision.agreed.signature.tensors.size() > 1 && decision.bytes >= kOwnBucketBytes);
    const Decision& held = queue.held.emplace_back(std::move(decision));
    if (queue.in_flight == 0 || (on_gpu && is_bucket)) return flush(queue);
    if (held.is_from_vote()) queue.held_votes.insert(held.name);
    return;
  }
  // A barrier, or a change of sets, comes after all that was agreed before it.
  if (decision.agreed.signature.tensors.empty()) flush();
  send({&decision, 1}, false);
}

void Batcher::on_batch_done(bool on_gpu) {
  Queue& queue = on_gpu ? gpu_ : cpu_;
  if (queue.in_flight == 0) return;
  if (--queue.in_flight == 0) flush(queue);
}

void Batcher::flush() {
  flush(cpu_);
  flush(gpu_);
}

void Batcher::flush(Queue& queue) {
  std::vector<Decision>& held = queue.held;
  if (held.empty()) return;
  ++queue.in_flight;  // The last batch asks for a report.
  for (auto first = held.begin(); first != held.end();) {
    const auto alike = std::stable_partition(
        first + 1, held.end(), [&](const Decision& other) { return can_fuse(*first, other); });
    while (first != alike) {
      auto end = first + 1;
      size_t bytes = first->bytes;
      while (end != alike && (bytes += end->bytes) <= fusion_bytes_) ++end;
      send({first, end}, end == held.end());
      first = end;
    }
  }
  held.clear();
  queue.held_votes.clear();
  queue.held_bytes = 0;
}

void Batcher::send(std::span<Decision> decisions, bool report) {
  ToRank message = Batch{.process_set = process_set_};
  auto& batch = std::get<Batch>(message);
  for (Decision& decision : decisions) batch.ops.push_back(std::move(decision.agreed));
  if (decisions.front().is_from_vote()) {
    batch.report = report;
    return tree_->send_shared(std::move(batch), decisions);
  }
  for (size_t member = 0; member < members_.size(); ++member) {
    batch.report = report && member == 0;
    for (size_t i = 0; i < decisions.size(); ++i) batch.ops[i].id = decisions[i].ids[member];
    set_received_rows(batch, decisions, member);
    output_.send(members_[member], message);
  }
}

}  // namespace hvdrun::runtime
