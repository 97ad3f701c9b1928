#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "base/event_loop.h"

namespace hvdrun::launcher {

/// Writes in order on its own thread, so that a slow reader cannot stall the loop, and the
/// terminal, which other processes share, need not be made non-blocking. Call it from the loop's
/// thread, where its callbacks run too. The queue is unbounded, so use then() for flow control.
class AsyncWriter {
 public:
  /// `failed` gets a descriptor's first error, after which its bytes are dropped.
  AsyncWriter(EventLoop& loop, std::function<void(int fd, int error)> failed);
  /// Drops what is queued, and does not wait for a write that is blocked.
  ~AsyncWriter();

  void write(int fd, std::string bytes);
  /// Calls back once everything queued before has been written.
  void then(EventLoop::Callback callback);

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

}  // namespace hvdrun::launcher
