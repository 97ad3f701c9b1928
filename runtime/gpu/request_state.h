#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "base/clock.h"
#include "runtime/gpu/completion.h"

namespace hvdrun::gpu {

/// What an operation on GPU tensors has besides its Request.
class RequestState {
 public:
  /// On the submitting thread: notes the work now in `stream`. Throws StatusError.
  RequestState(hvdrun_device kind, int device_index, StreamHandle stream, bool runs_ahead);
  /// Its memory goes back to the pool once the streams that waited for the result have moved on.
  ~RequestState();

  /// These three need a completion. They may be called from any thread, and throw Error. The waits
  /// give false at the deadline.
  void order_stream(StreamHandle stream);
  [[nodiscard]] bool wait_on_host(TimePoint deadline) const;
  /// Waits only as long as the operation can still fail, and not at all if the host `runs_ahead`.
  [[nodiscard]] bool wait_for_use(TimePoint deadline) const;

  // The executor's.
  /// Memory that lasts as long as this object. Null for no bytes.
  std::byte* allocate(MemoryPool& pool, size_t bytes);
  Device& device;
  /// What the operation must wait for.
  std::vector<SharedEvent> ready;
  std::shared_ptr<Completion> completion;

 private:
  const bool runs_ahead_;
  std::vector<Block> blocks_;
  std::mutex mutex_;
  std::vector<StreamHandle> readers_;
};

}  // namespace hvdrun::gpu
