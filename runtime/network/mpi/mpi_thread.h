#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>

namespace hvdrun::runtime {

/// A thread that makes MPI's blocking calls, which cannot be interrupted, so that the caller can
/// monitor the wait and stop waiting. MPI requires MPI_Init and MPI_Finalize to run on the same
/// thread, so the thread lasts as long as the process, and the object must never be destroyed.
/// Thread-safe.
class MpiThread {
 public:
  MpiThread();

  /// `call` must own everything that it uses, because it keeps running if the caller stops waiting.
  std::shared_future<void> run(std::function<void()> call);

  /// Makes the thread call `poll` every millisecond while it is idle. Passing null stops the
  /// polling, and the earlier `poll` is not running once that call returns.
  void poll_between_calls(std::function<void()> poll);

 private:
  [[noreturn]] void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::packaged_task<void()>> calls_;
  std::function<void()> poll_;
};

}  // namespace hvdrun::runtime
