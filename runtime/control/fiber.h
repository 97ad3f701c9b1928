#pragma once

#include <ucontext.h>

#include <cstddef>
#include <functional>

#include "base/clock.h"

namespace hvdrun::runtime {

/// Runs a function on a stack of its own, so that one thread can begin it and another finish it.
///
/// A program thread that waits for an operation runs the transfer itself, which saves two wake-ups.
/// The thread must still return by its deadline, for example to run Python's signal handlers. So
/// the transports call pause_if_late() wherever they wait, and the executor thread resumes the
/// paused transfer.
///
/// Do not pause while holding a lock, inside a catch block, or with a changed signal mask, because
/// all of that state belongs to the thread. Only one thread at a time may use a Fiber.
class Fiber {
 public:
  /// `body` must not throw. Throws Error if there is no memory for the stack.
  explicit Fiber(std::function<void()> body);
  /// The body must not be paused.
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Starts the body, or resumes it if it is paused. Returns true if the body has finished, and
  /// false if it has paused.
  bool run(TimePoint deadline);

  /// The deadline of the enclosing run(), or TimePoint::max() outside a fiber.
  static TimePoint deadline();
  /// Pauses the current fiber if the deadline of its run() has passed.
  static void pause_if_late();
  /// Pauses the current fiber until it is resumed by a run() without a deadline. Call before a wait
  /// that cannot pause.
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
