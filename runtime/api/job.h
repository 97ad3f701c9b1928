#pragma once

#include <memory>

#include "runtime/bootstrap/round.h"
#include "runtime/engine/engine.h"

/// The one job that this process is a rank of, between init and shutdown. Thread-safe.
namespace hvdrun::runtime::job {

struct Membership {
  std::shared_ptr<Engine> engine;
  std::string secret;  ///< Known only to the engine's ranks.
  Position position;
  bool uses_mpi = false;
  bool mpi_threads = false;
  std::shared_ptr<FailureReporter> reporter;
  std::shared_ptr<Round> round;  ///< in an elastic job
};

/// Throws Error or Interrupted.
void init(const hvdrun_init_options& options);
/// False at the deadline. The rank has left even then, but its transfers may still be under way.
bool shutdown(Leaving leaving, TimePoint deadline = TimePoint::max());

[[nodiscard]] bool is_initialized();

/// Throws StatusError when not initialised.
Membership current();

/// Like current().engine, but it also throws in a forked child, which has no engine threads.
std::shared_ptr<Engine> engine();

/// Exit handlers run newest first, and a GPU's runtime adds its own when it starts. Call this after
/// that, so that the job ends while the GPU still answers.
void exit_before_the_gpu();
/// The same once NCCL or RCCL has been used, which adds exit handlers of its own.
void exit_before_the_gpu_library();

/// Whether init has failed because an elastic job goes on without this process.
[[nodiscard]] bool is_dismissed();

/// Whether this process was forked from a rank.
[[nodiscard]] bool is_forked_child();

}  // namespace hvdrun::runtime::job
