#pragma once

#include <pthread.h>
#include <sched.h>

#include <csignal>
#include <thread>

namespace hvdrun {

/// Blocks all signals but faults on the calling thread while it exists. Threads started meanwhile
/// inherit the mask, so the program's signals are delivered to the program's own threads.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    ::sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigdelset(&blocked, fault);
    ::pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t before_{};
};

/// Puts the calling thread in SCHED_BATCH, so that it does not pre-empt another thread when it
/// wakes. With an idle core this changes nothing; without one, the thread waits until the running
/// thread's time slice ends. Threads that it starts inherit the policy.
inline void never_preempt() {
  const sched_param no_priority{};
  ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
}

/// Starts a thread with signals blocked (see SignalsBlocked). `name` has at most 15 characters.
template <typename Body>
std::thread start_thread(const char* name, Body body) {
  const SignalsBlocked blocked;
  std::thread thread(std::move(body));
  ::pthread_setname_np(thread.native_handle(), name);
  return thread;
}

}  // namespace hvdrun
