#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/clock.h"
#include "hvdrun/contexts.h"
#include "runtime/ops/buffer.h"
#include "runtime/ops/messages.h"

namespace hvdrun::gpu {
class RequestState;
}

namespace hvdrun::runtime {

class Engine;

/// One submitted operation on this rank; what a C handle points to. The submitter fills it, then
/// only the executing thread touches it until `status` is set, and then it is constant.
struct Request {
  struct Tensor {
    const void* input = nullptr;
    void* output = nullptr;
    Shape output_shape;
    Buffer owned;
  };

  /// Copies and checks all that does not depend on the job. `given` is set for an operation in a
  /// context. Throws StatusError.
  explicit Request(const hvdrun_op& op, const hvdrun_call* given = nullptr);

  /// Checks the rest against its process set, and fills in an even split. Throws StatusError.
  void check_against(const Members& members, int rank, int job_size);

  /// Where the result of tensor `index` goes: the caller's output, else its allocator's memory,
  /// else host memory of our own. If the allocator refuses, the rank still has to take part: it
  /// gets host memory, and the operation fails afterwards with `refusal`.
  void* prepare_output(size_t index, Shape shape);

  hvdrun_handle handle() { return reinterpret_cast<hvdrun_handle>(this); }

  int32_t process_set;
  std::string name;
  bool named;
  bool queue_repeats;
  bool exchange;
  Signature signature;
  std::vector<Tensor> tensors;
  std::vector<int64_t> splits;
  std::optional<ContextCall> call;
  int32_t device_index;
  void* stream;
  decltype(hvdrun_op::allocate) allocate;
  bool allocates_idle_memory;
  decltype(hvdrun_op::done) done;
  void* user;

  std::vector<int64_t> received_splits;
  int32_t value = 0;
  std::string refusal;
  std::string error;
  /// Reports a failure, or withdraws a report. If set, call it before the program sees the status.
  std::function<void()> tell_launcher;
  std::atomic<hvdrun_status> status{HVDRUN_PENDING};

  std::shared_ptr<gpu::RequestState> on_gpu;
  // For diagnosis, under the engine's lock.
  uint64_t number = 0;
  TimePoint submitted_at;
  mutable int heartbeats = 0;  ///< For which it has been pending.
  mutable int waiters = 0;
  mutable uint64_t waiting_thread = 0;
  mutable TimePoint waited_until;

  /// Weak, since a program may keep a result for longer than its engine. That ends all requests.
  std::weak_ptr<Engine> engine;
  std::shared_ptr<Request> held_by_handle;

 private:
  [[noreturn]] void refuse(const std::string& why,
                           hvdrun_status as = HVDRUN_INVALID_ARGUMENT) const;
  void copy_call(const hvdrun_op& op, const hvdrun_call& given);
  void copy_tensors(const hvdrun_op& op);
  void check_reduction() const;
  void check_splits(size_t members);
};

/// Sorted ranks for a process set. Throws StatusError if they are no set of the job's ranks.
Members checked_members(Members ranks, int job_size);

}  // namespace hvdrun::runtime
