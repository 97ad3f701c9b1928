#pragma once

#include <memory>

#include "runtime/bootstrap/round.h"
#include "runtime/engine/engine.h"

/// The job that this process belongs to between init and shutdown. These functions are thread-safe.
namespace hvdrun::runtime::job {

struct Membership {
  std::shared_ptr<Engine> engine;
  std::string secret;  ///< Known only to the engine's ranks.
  Position position;
  bool uses_mpi = false;
  bool mpi_threads = false;
  std::shared_ptr<FailureReporter> reporter;
  std::shared_ptr<Round> round;  ///< Null unless the job is elastic.
};

/// Throws Error or Interrupted.
void init(const hvdrun_init_options& options);
/// Returns false if the deadline passes first. The rank has left even then, but its transfers may
/// still be in progress.
bool shutdown(Leaving leaving, TimePoint deadline = TimePoint::max());

[[nodiscard]] bool is_initialized();

/// Throws StatusError when not initialised.
Membership current();

/// Like current().engine, but it also throws in a forked child, which has no engine threads.
std::shared_ptr<Engine> engine();

/// Registers an exit handler that leaves the job while the GPU is still usable. Exit handlers run
/// in reverse order of registration, so call this after the GPU's runtime has started and
/// registered its own.
void exit_before_the_gpu();
/// Like exit_before_the_gpu(). Call after the first use of NCCL or RCCL, which register further
/// exit handlers.
void exit_before_the_gpu_library();

/// Whether init has failed because an elastic job goes on without this process.
[[nodiscard]] bool is_dismissed();

/// Whether this process was forked from a rank.
[[nodiscard]] bool is_forked_child();

}  // namespace hvdrun::runtime::job
