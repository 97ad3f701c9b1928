#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>

namespace hvdrun::runtime {

/// Makes MPI's blocking calls, which nothing can interrupt, so that their caller is free to watch
/// the wait and to give up. MPI wants MPI_Init and MPI_Finalize on one thread, so this one lasts as
/// long as the process, and the object must never be destroyed. Thread-safe.
class MpiThread {
 public:
  MpiThread();

  /// `call` must own all that it uses, since it runs on if its caller gives up.
  std::shared_future<void> run(std::function<void()> call);

  /// Has the thread call `poll` every millisecond while it has no other call, until this is called
  /// with null. After that, `poll` is not running.
  void poll_between_calls(std::function<void()> poll);

 private:
  [[noreturn]] void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::packaged_task<void()>> calls_;
  std::function<void()> poll_;
};

}  // namespace hvdrun::runtime
