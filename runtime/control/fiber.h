#pragma once

#include <ucontext.h>

#include <cstddef>
#include <functional>

#include "base/clock.h"

namespace hvdrun::runtime {

/// Runs a function on a stack of its own, so that one thread can begin it and another finish it.
///
/// A program's thread that waits for an operation runs the transfer itself, which saves two
/// wake-ups. It must still return by its deadline, for example to run Python's signal handlers. So
/// the transports call pause_if_late() wherever they wait, and the executor thread takes over.
///
/// Do not pause while holding a lock, inside a catch block or with a changed signal mask: those
/// belong to the thread. One thread at a time uses a Fiber.
class Fiber {
 public:
  /// `body` must not throw. Throws Error if there is no memory for the stack.
  explicit Fiber(std::function<void()> body);
  /// The body must not be paused.
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Calls the body, or goes on where it has paused. False if it pauses.
  bool run(TimePoint deadline);

  /// The deadline of the run() that this code is inside. Outside any, TimePoint::max().
  static TimePoint deadline();
  /// Makes run() return if its deadline has passed.
  static void pause_if_late();
  /// Before a wait that cannot pause: makes each run() return until one comes without a deadline.
  static void pause_until_patient();

 private:
  struct Sanitizer;

  [[noreturn]] static void enter();
  void return_to_thread();

  const std::function<void()> body_;
  void* stack_;
  ucontext_t own_{};
  ucontext_t thread_{};
  TimePoint deadline_;
  bool finished_ = false;

  // Sanitizers have to be told of each change of stack.
  [[maybe_unused]] void* own_sanitizer_state_ = nullptr;
  [[maybe_unused]] void* thread_sanitizer_state_ = nullptr;
  [[maybe_unused]] const void* thread_stack_ = nullptr;
  [[maybe_unused]] size_t thread_stack_bytes_ = 0;
};

}  // namespace hvdrun::runtime
