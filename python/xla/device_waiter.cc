#include "python/xla/device_waiter.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace hvdrun::xla {
namespace {

class DeviceWaiter {
 public:
  DeviceWaiter() {
    std::thread([this] { serve(); }).detach();
  }

  void add(hvdrun_handle handle, AfterDevice action) {
    const std::lock_guard lock(mutex_);
    queue_.emplace_back(handle, std::move(action));
    added_.notify_one();
  }

 private:
  [[noreturn]] void serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      added_.wait(lock, [&] { return !queue_.empty(); });
      const auto [handle, action] = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      const hvdrun_status status = hvdrun_device_wait(handle, -1);
      action(status, status == HVDRUN_OK ? "" : hvdrun_last_error());
    }
  }

  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<std::pair<hvdrun_handle, AfterDevice>> queue_;
};

}  // namespace

void after_device(hvdrun_handle handle, AfterDevice action) {
  static auto& waiter = *new DeviceWaiter;  // Its thread outlives static objects.
  waiter.add(handle, std::move(action));
}

}  // namespace hvdrun::xla
