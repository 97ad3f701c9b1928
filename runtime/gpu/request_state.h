#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/clock.h"
#include "runtime/gpu/device.h"

namespace hvdrun::gpu {

class Communicator;

/// The end of one batch on the GPU, which comes after its operations count as done.
struct Completion {
  SharedEvent event;
  /// Set, after `error`, if the job ended first. The event then passes, but on no result.
  std::atomic<bool> failed = false;
  std::string error;
  /// A kernel also ends when its communicator fails, so until the watchdog has `checked` that, a
  /// waiter must ask it.
  std::weak_ptr<Communicator> communicator;
  std::atomic<bool> checked = false;
};

/// What an operation on GPU tensors has besides its Request.
class RequestState {
 public:
  /// On the submitting thread: notes the work now in `stream`. Throws StatusError.
  RequestState(hvdrun_device kind, int device_index, StreamHandle stream);
  /// The results go back to the pool once the streams that waited for them have moved on.
  ~RequestState();

  /// These two need a completion. They may be called from any thread, and throw Error.
  void order_stream(StreamHandle stream);
  /// False if the GPU has not finished by then.
  [[nodiscard]] bool wait_on_host(TimePoint deadline) const;

  // The executor's.
  Device& device;
  SharedEvent ready;
  std::vector<Block> results;
  std::shared_ptr<const Completion> completion;

 private:
  void throw_if_failed() const;

  std::mutex mutex_;
  std::vector<StreamHandle> readers_;
};

}  // namespace hvdrun::gpu
