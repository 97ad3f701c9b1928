#pragma once

#include <pthread.h>
#include <sched.h>

#include <csignal>
#include <thread>

namespace hvdrun {

/// Threads started meanwhile inherit the mask, and leave the program's signals to its own threads.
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

/// From now on, waking does not take a core from another thread. With a core to spare nothing
/// changes; without, work gathers until that thread's turn ends. New threads inherit this.
inline void never_preempt() {
  const sched_param no_priority{};
  ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
}

/// `name` has at most 15 characters.
template <typename Body>
std::thread start_thread(const char* name, Body body) {
  const SignalsBlocked blocked;
  std::thread thread(std::move(body));
  ::pthread_setname_np(thread.native_handle(), name);
  return thread;
}

}  // namespace hvdrun
