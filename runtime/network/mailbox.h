#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>

#include "runtime/network/peer_connector.h"
#include "runtime/ops/messages.h"

namespace hvdrun::runtime {

/// A PeerMessenger that stores incoming RelayedMessage messages until an executor collects them.
/// Thread-safe.
class Mailbox : public PeerMessenger {
 public:
  explicit Mailbox(std::function<void(RelayedMessage)> send) : send_(std::move(send)) {}

  void post(int rank, std::string bytes) override { send_({rank, std::move(bytes)}); }

  std::string collect(int rank, const WaitLimit& wait_limit = {}) override {
    constexpr std::chrono::milliseconds kInterval(WaitLimit::kPollMilliseconds);
    std::unique_lock lock(mutex_);
    while (!arrived_.wait_for(lock, kInterval, [&] { return aborted_ || mail_.contains(rank); })) {
      lock.unlock();
      static_cast<void>(wait_limit.lasts());
      lock.lock();
    }
    if (aborted_) throw Error("aborted");
    return std::move(mail_.extract(mail_.lower_bound(rank)).mapped());
  }

  void deliver(RelayedMessage mail) {
    const std::lock_guard lock(mutex_);
    mail_.emplace(mail.peer, std::move(mail.bytes));
    arrived_.notify_all();
  }

  void abort() {
    const std::lock_guard lock(mutex_);
    aborted_ = true;
    arrived_.notify_all();
  }

 private:
  std::function<void(RelayedMessage)> send_;
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::multimap<int, std::string> mail_;
  bool aborted_ = false;
};

}  // namespace hvdrun::runtime
