#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "base/event_loop.h"
#include "launcher/protocol/sync/messages.h"

namespace hvdrun::sync {

/// Lets a thread that does file I/O exchange messages with the launcher through the agent's loop.
class Exchange {
 public:
  /// Thrown in the working thread after close(), to end its work.
  struct Closed {};

  /// `send` is called from the loop, with an encoded message.
  Exchange(EventLoop& loop, std::function<void(std::string)> send)
      : loop_(loop), send_(std::move(send)) {}

  // For the loop's thread.
  void deliver(ToHost message);
  /// No callback runs after this call, so the loop may be destroyed.
  void close();

  // For the working thread. All but post() throw Closed.
  template <typename Message>
  Message receive() {
    ToHost message = next();
    if (!std::holds_alternative<Message>(message)) throw wire::Malformed();
    return std::get<Message>(std::move(message));
  }
  void send(const FromHost& message);
  /// Sends Working if nothing was sent for a second. Call it often, so that the launcher can tell
  /// long work from a hung file system.
  void keep_alive();
  void post(EventLoop::Callback callback);

 private:
  ToHost next();

  EventLoop& loop_;
  std::function<void(std::string)> send_;
  TimePoint last_sent_ = Clock::now();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<ToHost> inbox_;
  /// Shared with the callbacks that are waiting in the loop.
  std::shared_ptr<bool> closed_ = std::make_shared<bool>(false);
};

}  // namespace hvdrun::sync
