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

/// One submitted operation on this rank, and the object behind an hvdrun_handle. The submitting
/// thread fills it in. After that only the executing thread touches it, and once `status` is set it
/// does not change.
struct Request {
  struct Tensor {
    const void* input = nullptr;
    void* output = nullptr;
    Shape output_shape;
    Buffer owned;
  };

  /// Copies `op`, and validates everything that does not depend on the job. `given` is non-null for
  /// an operation in a context. Throws StatusError.
  explicit Request(const hvdrun_op& op, const hvdrun_call* given = nullptr);

  /// Validates the request against its process set, and fills in even splits for an alltoall that
  /// has none. Throws StatusError.
  void check_against(const Members& members, int rank, int job_size);

  /// Returns the memory for the result of tensor `index`: the caller's output buffer, else memory
  /// from the caller's allocator, else host memory that the request owns. If the allocator returns
  /// null, the rank must still take part in the operation, so it uses host memory and the operation
  /// fails afterwards with the message in `refusal`.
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
  /// Reports a failure to the launcher, or withdraws an earlier report. If set, call it before the
  /// program sees the status.
  std::function<void()> tell_launcher;
  std::atomic<hvdrun_status> status{HVDRUN_PENDING};

  std::shared_ptr<gpu::RequestState> on_gpu;
  // These fields are for diagnosis, and are guarded by the engine's lock.
  uint64_t number = 0;
  TimePoint submitted_at;
  mutable int heartbeats = 0;  ///< The heartbeats spent pending; counted only with a timeout.
  mutable int waiters = 0;
  mutable uint64_t waiting_thread = 0;
  mutable TimePoint waited_until;

  /// Weak, because a program may keep a result after its engine is destroyed. Destroying the engine
  /// ends all its requests.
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

/// Returns `ranks` sorted. Throws StatusError if the list is empty, has a duplicate, or has a rank
/// outside the job.
Members checked_members(Members ranks, int job_size);

}  // namespace hvdrun::runtime
