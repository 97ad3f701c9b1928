#include "runtime/agreement/batcher.h"

#include <algorithm>

namespace hvdrun::runtime {
namespace {

bool can_fuse(const Signature& a, const Signature& b) {
  return a.kind == b.kind && a.reduction == b.reduction && a.peer == b.peer &&
         a.device == b.device && !a.staged && !b.staged;
}

}  // namespace

void Batcher::add(Decision decision) {
  if (decision.agreed.needs_transfer()) {
    const bool on_gpu = decision.agreed.runs_on_gpu();
    Queue& queue = on_gpu ? gpu_ : cpu_;
    queue.held_bytes += decision.bytes;
    const bool is_bucket =
        queue.held_bytes >= std::min(kGpuBucketBytes, fusion_bytes_) ||
        (decision.agreed.signature.tensors.size() > 1 && decision.bytes >= kOwnBucketBytes);
    queue.held.push_back(std::move(decision));
    if (queue.in_flight == 0 || (on_gpu && is_bucket)) flush(queue);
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
    const Signature& kind = first->agreed.signature;
    const auto alike = std::stable_partition(first + 1, held.end(), [&](const Decision& other) {
      return can_fuse(kind, other.agreed.signature);
    });
    while (first != alike) {
      auto end = first + 1;
      size_t bytes = first->bytes;
      while (end != alike && (bytes += end->bytes) <= fusion_bytes_) ++end;
      send({first, end}, end == held.end());
      first = end;
    }
  }
  held.clear();
  queue.held_bytes = 0;
}

void Batcher::send(std::span<Decision> decisions, bool report) {
  ToRank message = Batch{.process_set = process_set_};
  auto& batch = std::get<Batch>(message);
  for (Decision& decision : decisions) batch.ops.push_back(std::move(decision.agreed));
  for (size_t member = 0; member < members_.size(); ++member) {
    batch.report = report && member == 0;
    for (size_t i = 0; i < decisions.size(); ++i) {
      batch.ops[i].id = decisions[i].ids[member];
      if (decisions[i].splits.empty()) continue;
      batch.ops[i].rows.clear();
      for (const auto& sent : decisions[i].splits) batch.ops[i].rows.push_back(sent.at(member));
    }
    output_.send(members_[member], message);
  }
}

}  // namespace hvdrun::runtime
