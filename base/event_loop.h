#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/clock.h"

namespace boost::asio {
class io_context;
}

namespace hvdrun {

/// An event loop for descriptors, timers and signals. It wraps Boost.Asio so that this header is
/// quick to compile. Only post() may be called from another thread. An exception from a callback
/// propagates out of run().
class EventLoop {
 public:
  using Callback = std::function<void()>;

  EventLoop();
  ~EventLoop();

  /// Runs callbacks until stop() is called. A stopped loop can be run again.
  void run();
  void stop();
  void post(Callback callback);

  boost::asio::io_context& asio() { return *context_; }

 private:
  std::unique_ptr<boost::asio::io_context> context_;
};

// The watchers below never call back once destroyed, and may be destroyed or re-armed from inside
// their own callback. They must not outlive their loop.

/// Reports when a descriptor is ready. The watcher does not own the descriptor, which must stay
/// open while it is watched. Use one watcher per descriptor. A regular file is always ready.
class FdWatcher {
 public:
  FdWatcher(EventLoop& loop, int fd);
  ~FdWatcher();
  FdWatcher(const FdWatcher&) = delete;
  FdWatcher& operator=(const FdWatcher&) = delete;

  /// Calls `callback` repeatedly while the descriptor is ready, at end of file or in error. Pass
  /// nullptr to stop. Readiness can be spurious, so use non-blocking calls.
  void on_readable(EventLoop::Callback callback);
  void on_writable(EventLoop::Callback callback);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

class Timer {
 public:
  explicit Timer(EventLoop& loop);
  ~Timer();
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  /// Calls `callback` once, after `delay`. Cancels any callback that is still pending.
  void after(Duration delay, EventLoop::Callback callback);
  void cancel();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

class SignalWatcher {
 public:
  SignalWatcher(EventLoop& loop, const std::vector<int>& signals,
                std::function<void(int)> callback);
  ~SignalWatcher();
  SignalWatcher(const SignalWatcher&) = delete;
  SignalWatcher& operator=(const SignalWatcher&) = delete;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace hvdrun
