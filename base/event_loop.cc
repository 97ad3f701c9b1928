#include "base/event_loop.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/error.h"

namespace hvdrun {

namespace asio = boost::asio;
using boost::system::error_code;

EventLoop::EventLoop() : context_(std::make_unique<asio::io_context>(1)) {
  try {
    // Asio opens its descriptors when the first timer or socket is made, so do that here.
    const asio::steady_timer first(*context_);
  } catch (const boost::system::system_error& error) {
    throw_errno("cannot create an event loop", error.code().value());
  }
  // Asio stops a context that runs out of work. This work never finishes, so only stop() does.
  context_->get_executor().on_work_started();
}

EventLoop::~EventLoop() = default;

void EventLoop::run() {
  context_->run();
  context_->restart();
}

void EventLoop::stop() { context_->stop(); }

void EventLoop::post(Callback callback) { asio::post(*context_, std::move(callback)); }

struct FdWatcher::State : std::enable_shared_from_this<State> {
  using Descriptor = asio::posix::stream_descriptor;
  struct Direction {
    Descriptor::wait_type event;
    std::shared_ptr<EventLoop::Callback> callback;
    bool waiting = false;
  };

  State(asio::io_context& context, int fd) : descriptor(context, fd) {}

  void set(Direction& direction, EventLoop::Callback callback) {
    direction.callback =
        callback ? std::make_shared<EventLoop::Callback>(std::move(callback)) : nullptr;
    wait(direction);
  }

  void wait(Direction& direction) {
    if (!direction.callback || direction.waiting) return;
    direction.waiting = true;
    descriptor.async_wait(direction.event, [self = shared_from_this(), &direction](error_code) {
      direction.waiting = false;
      try {
        if (const auto callback = direction.callback) (*callback)();
      } catch (...) {
        self->wait(direction);  // The loop's owner may handle the exception and run it again.
        throw;
      }
      self->wait(direction);
    });
  }

  Descriptor descriptor;
  Direction read{Descriptor::wait_read};
  Direction write{Descriptor::wait_write};
};

FdWatcher::FdWatcher(EventLoop& loop, int fd) : state_(std::make_shared<State>(loop.asio(), fd)) {}

FdWatcher::~FdWatcher() {
  state_->read.callback = nullptr;
  state_->write.callback = nullptr;
  state_->descriptor.release();
}

void FdWatcher::on_readable(EventLoop::Callback callback) {
  state_->set(state_->read, std::move(callback));
}

void FdWatcher::on_writable(EventLoop::Callback callback) {
  state_->set(state_->write, std::move(callback));
}

struct Timer::State {
  explicit State(asio::io_context& context) : timer(context) {}

  asio::steady_timer timer;
  uint64_t generation = 0;  // Asio cannot cancel a wait that has already expired.
};

Timer::Timer(EventLoop& loop) : state_(std::make_shared<State>(loop.asio())) {}
Timer::~Timer() { cancel(); }

void Timer::after(Duration delay, EventLoop::Callback callback) {
  state_->timer.expires_after(delay);
  state_->timer.async_wait(
      [state = state_, armed = ++state_->generation, callback = std::move(callback)](error_code) {
        if (state->generation == armed) callback();
      });
}

void Timer::cancel() {
  ++state_->generation;
  state_->timer.cancel();
}

struct SignalWatcher::State : std::enable_shared_from_this<State> {
  State(asio::io_context& context, std::function<void(int)> on_signal)
      : signals(context), callback(std::move(on_signal)) {}

  void wait() {
    signals.async_wait([self = shared_from_this()](error_code error, int number) {
      if (error || !self->active) return;
      self->wait();
      self->callback(number);
    });
  }

  asio::signal_set signals;
  std::function<void(int)> callback;
  bool active = true;
};

SignalWatcher::SignalWatcher(EventLoop& loop, const std::vector<int>& signals,
                             std::function<void(int)> callback)
    : state_(std::make_shared<State>(loop.asio(), std::move(callback))) {
  for (const int number : signals) state_->signals.add(number);
  state_->wait();
}

SignalWatcher::~SignalWatcher() {
  state_->active = false;
  error_code ignored;
  static_cast<void>(state_->signals.cancel(ignored));
  static_cast<void>(state_->signals.clear(ignored));
}

}  // namespace hvdrun
