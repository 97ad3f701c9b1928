#include "runtime/engine/step_runner.h"

namespace hvdrun::runtime {
namespace {

/// A transfer can pause only while it waits for a peer, and copying more than this can take a
/// second.
constexpr size_t kMostBytesWithDeadline = size_t{256} << 20;

}  // namespace

bool StepRunner::can_keep_deadline(const RankSession::Step& step,
                                   const RequestTable& request_table) const {
  if (std::holds_alternative<Drain>(step)) return data_.is_drained();
  if (const auto* last = std::get_if<RankSession::FailPending>(&step)) return !last->report_first;
  if (std::holds_alternative<GpuSetup>(step)) return false;
  if (!transfers(step)) return true;
  size_t bytes = 0;
  for (const Agreed& agreed : std::get<Batch>(step).ops) {
    const Signature& signature = agreed.signature;
    const Request* const request = request_table.find(agreed.id);
    // GPU libraries keep state for each thread, and a program's allocator expects a thread's stack.
    if (signature.device != HVDRUN_CPU || signature.staged) return false;
    if (request != nullptr && request->allocate != nullptr) return false;
    for (const TensorInfo& tensor : signature.tensors) bytes += tensor.bytes();
  }
  return bytes <= kMostBytesWithDeadline;
}

void StepRunner::prepare(const RankSession::Step& step, const RequestTable& request_table) {
  step_ = &step;
  tasks_.clear();
  if (const auto* setup = std::get_if<GpuSetup>(&step))
    members_ = request_table.members(setup->process_set);
  const auto* batch = std::get_if<Batch>(&step);
  if (batch == nullptr || batch->ops.front().status != HVDRUN_OK) return;
  for (const Agreed& agreed : batch->ops)
    tasks_.push_back({&agreed, request_table.find(agreed.id)});
  members_ = request_table.members(batch->process_set);
}

bool StepRunner::run(TimePoint deadline) {
  const bool has_deadline = deadline != TimePoint::max();
  if (paused_ || (has_deadline && transfers(*step_))) {
    paused_ = !fiber_.run(deadline);
  } else if (!failure_) {
    work();
  }
  // After a failure the engine waits to hear of its cause, which takes time too.
  return !paused_ && !(failure_ && has_deadline);
}

void StepRunner::work() try {
  if (const auto* batch = std::get_if<Batch>(step_)) {
    if (!tasks_.empty()) data_.run({batch->process_set, *members_, tasks_}, batch->report);
  } else if (const auto* setup = std::get_if<GpuSetup>(step_)) {
    data_.set_up_gpu(*members_, setup->open);
  } else if (const auto* last = std::get_if<RankSession::FailPending>(step_)) {
    if (last->report_first) last->report_first();
  } else {
    data_.drain();
  }
} catch (const std::exception& error) {
  failure_ = cause_of(error, rank_);
}

}  // namespace hvdrun::runtime
