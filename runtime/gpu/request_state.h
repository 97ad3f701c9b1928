#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "base/clock.h"
#include "runtime/gpu/completion.h"

namespace hvdrun::gpu {

/// The GPU-specific state of a Request on GPU tensors.
class RequestState {
 public:
  /// Records an event in `stream`, so that the operation waits for the work already there. Call it
  /// on the submitting thread. Throws StatusError.
  RequestState(hvdrun_device kind, int device_index, StreamHandle stream, bool runs_ahead);
  /// Returns the memory from allocate() to its pool, which reuses it only after the work now in the
  /// streams passed to order_stream() has finished.
  ~RequestState();

  /// The next three methods require `completion` to be set. Any thread may call them, and they
  /// throw Error. The waits return false at the deadline.
  void order_stream(StreamHandle stream);
  [[nodiscard]] bool wait_on_host(TimePoint deadline) const;
  /// Waits until the operation can no longer fail. With GpuSettings::runs_ahead, returns without
  /// waiting for an operation that is still running.
  [[nodiscard]] bool wait_for_use(TimePoint deadline) const;

  // The remaining public members are for the GpuExecutor.
  /// Memory that lasts as long as this object. Null for no bytes.
  std::byte* allocate(MemoryPool& pool, size_t bytes);
  Device& device;
  /// The events that the operation must wait for before it starts.
  std::vector<SharedEvent> ready;
  std::shared_ptr<Completion> completion;

 private:
  const bool runs_ahead_;
  std::vector<Block> blocks_;
  std::mutex mutex_;
  std::vector<StreamHandle> readers_;
};

}  // namespace hvdrun::gpu
