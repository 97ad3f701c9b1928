#include "runtime/network/mpi/mpi_thread.h"

#include "base/log.h"
#include "base/thread.h"

namespace hvdrun::runtime {

MpiThread::MpiThread() {
  start_thread("hvdrun-mpi", [this] { serve(); }).detach();
}

std::shared_future<void> MpiThread::run(std::function<void()> call) {
  const std::lock_guard lock(mutex_);
  changed_.notify_one();
  return calls_.emplace_back(std::move(call)).get_future();
}

void MpiThread::poll_between_calls(std::function<void()> poll) {
  const std::lock_guard lock(mutex_);
  changed_.notify_one();
  poll_ = std::move(poll);
}

void MpiThread::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return !calls_.empty() || poll_; });
    if (calls_.empty()) {
      try {
        poll_();
      } catch (const std::exception& error) {
        log_line(LogLevel::kWarning, error.what());
        poll_ = nullptr;
      }
      changed_.wait_for(lock, std::chrono::milliseconds(1));
      continue;
    }
    std::packaged_task<void()> call = std::move(calls_.front());
    calls_.pop_front();
    lock.unlock();
    call();
    lock.lock();
  }
}

}  // namespace hvdrun::runtime
