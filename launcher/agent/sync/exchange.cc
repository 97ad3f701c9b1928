#include "launcher/agent/sync/exchange.h"

namespace hvdrun::sync {

void Exchange::deliver(ToHost message) {
  const std::lock_guard lock(mutex_);
  inbox_.push_back(std::move(message));
  changed_.notify_one();
}

void Exchange::close() {
  const std::lock_guard lock(mutex_);
  *closed_ = true;
  changed_.notify_one();
}

ToHost Exchange::next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return *closed_ || !inbox_.empty(); });
  if (*closed_) throw Closed();
  ToHost message = std::move(inbox_.front());
  inbox_.pop_front();
  return message;
}

void Exchange::send(const FromHost& message) {
  last_sent_ = Clock::now();
  post([send = send_, bytes = wire::encode(message)]() mutable { send(std::move(bytes)); });
  const std::lock_guard lock(mutex_);
  if (*closed_) throw Closed();
}

void Exchange::keep_alive() {
  if (Clock::now() - last_sent_ >= std::chrono::seconds(1)) send(Working{});
}

void Exchange::post(EventLoop::Callback callback) {
  const std::lock_guard lock(mutex_);
  if (*closed_) return;
  loop_.post([closed = closed_, callback = std::move(callback)] {
    if (!*closed) callback();
  });
}

}  // namespace hvdrun::sync
