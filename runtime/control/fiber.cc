#include "runtime/control/fiber.h"

#include <sys/mman.h>

#include <csignal>
#include <utility>

#include "base/error.h"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/common_interface_defs.h>
#elif defined(__SANITIZE_THREAD__)
#include <sanitizer/tsan_interface.h>
#endif

namespace hvdrun::runtime {
namespace {

/// As large as a thread's stack, since MPI runs on it. Only the pages that are touched take memory.
constexpr size_t kStackBytes = size_t{8} << 20;
constexpr size_t kGuardBytes = size_t{64} << 10;

thread_local Fiber* running = nullptr;

/// Not inlined: a compiler may cache the address of a thread-local variable across a fiber's pause.
[[gnu::noinline]] Fiber* running_fiber() { return running; }

}  // namespace

struct Fiber::Sanitizer {
#if defined(__SANITIZE_ADDRESS__)
  static void create(Fiber& /*fiber*/) {}
  static void destroy(Fiber& /*fiber*/) {}
  static void leave_thread(Fiber& fiber) {
    __sanitizer_start_switch_fiber(&fiber.thread_sanitizer_state_, fiber.stack_, kStackBytes);
  }
  static void reach_fiber(Fiber& fiber) {
    __sanitizer_finish_switch_fiber(fiber.own_sanitizer_state_, &fiber.thread_stack_,
                                    &fiber.thread_stack_bytes_);
  }
  static void leave_fiber(Fiber& fiber) {
    __sanitizer_start_switch_fiber(&fiber.own_sanitizer_state_, fiber.thread_stack_,
                                   fiber.thread_stack_bytes_);
  }
  static void reach_thread(Fiber& fiber) {
    __sanitizer_finish_switch_fiber(fiber.thread_sanitizer_state_, nullptr, nullptr);
  }
#elif defined(__SANITIZE_THREAD__)
  static void create(Fiber& fiber) { fiber.own_sanitizer_state_ = __tsan_create_fiber(0); }
  static void destroy(Fiber& fiber) { __tsan_destroy_fiber(fiber.own_sanitizer_state_); }
  [[gnu::always_inline]] static void leave_thread(Fiber& fiber) {
    fiber.thread_sanitizer_state_ = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(fiber.own_sanitizer_state_, 0);
  }
  static void reach_fiber(Fiber& /*fiber*/) {}
  [[gnu::always_inline]] static void leave_fiber(Fiber& fiber) {
    __tsan_switch_to_fiber(fiber.thread_sanitizer_state_, 0);
  }
  static void reach_thread(Fiber& /*fiber*/) {}
#else
  static void create(Fiber& /*fiber*/) {}
  static void destroy(Fiber& /*fiber*/) {}
  static void leave_thread(Fiber& /*fiber*/) {}
  static void reach_fiber(Fiber& /*fiber*/) {}
  static void leave_fiber(Fiber& /*fiber*/) {}
  static void reach_thread(Fiber& /*fiber*/) {}
#endif
};

Fiber::Fiber(std::function<void()> body)
    : body_(std::move(body)),
      stack_(::mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0)) {
  if (stack_ == MAP_FAILED) throw_errno("cannot allocate a stack");
  ::mprotect(stack_, kGuardBytes, PROT_NONE);
  ::getcontext(&own_);
  own_.uc_stack = {.ss_sp = stack_, .ss_size = kStackBytes};
  ::makecontext(&own_, enter, 0);
  Sanitizer::create(*this);
}

Fiber::~Fiber() {
  Sanitizer::destroy(*this);
  ::munmap(stack_, kStackBytes);
}

void Fiber::enter() {
  Fiber& fiber = *running_fiber();
  Sanitizer::reach_fiber(fiber);
  for (;;) {
    fiber.body_();
    fiber.finished_ = true;
    fiber.return_to_thread();
  }
}

bool Fiber::run(TimePoint deadline) {
  deadline_ = deadline;
  finished_ = false;
  // swapcontext() would otherwise install the signal mask of the thread that last ran the fiber.
  ::pthread_sigmask(SIG_SETMASK, nullptr, &own_.uc_sigmask);
  Fiber* const outer = std::exchange(running, this);
  Sanitizer::leave_thread(*this);
  ::swapcontext(&thread_, &own_);
  Sanitizer::reach_thread(*this);
  running = outer;
  return finished_;
}

void Fiber::return_to_thread() {
  Sanitizer::leave_fiber(*this);
  ::swapcontext(&own_, &thread_);
  Sanitizer::reach_fiber(*this);
}

TimePoint Fiber::deadline() {
  const Fiber* const fiber = running_fiber();
  return fiber != nullptr ? fiber->deadline_ : TimePoint::max();
}

void Fiber::pause_if_late() {
  Fiber* const fiber = running_fiber();
  if (fiber != nullptr && Clock::now() >= fiber->deadline_) fiber->return_to_thread();
}

void Fiber::pause_until_patient() {
  Fiber* const fiber = running_fiber();
  while (fiber != nullptr && fiber->deadline_ != TimePoint::max()) fiber->return_to_thread();
}

}  // namespace hvdrun::runtime
