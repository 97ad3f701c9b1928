#pragma once

#include <map>
#include <memory>

#include "base/error.h"
#include "runtime/network/mpi/mpi_thread.h"
#include "runtime/network/mpi/mpi_watch.h"
#include "runtime/network/mpi/shim/mpi_calls.h"

namespace hvdrun::runtime {

/// The life of MPI in this process, and its blocking calls, each of them watched. A wait that is
/// given up abandons MPI. One thread at a time calls it, except for abandon() and the accessors.
/// Every method throws Error, with MPI's own text where MPI has failed.
class MpiLibrary {
 public:
  /// While this lives, MPI sends what it still has queued for ranks that are in an earlier blocking
  /// call. Keep it until all ranks are known to have left those calls.
  class BackgroundProgress {
   public:
    BackgroundProgress(MpiLibrary& mpi, MpiComm comm);
    ~BackgroundProgress() { thread_.poll_between_calls(nullptr); }
    BackgroundProgress(const BackgroundProgress&) = delete;
    BackgroundProgress& operator=(const BackgroundProgress&) = delete;

   private:
    MpiThread& thread_;
  };

  /// The first call loads MPI, and initialises it unless the program has. `watch` serves until
  /// another replaces it.
  static MpiLibrary& start(bool want_threads, std::unique_ptr<MpiWatch> watch,
                           const Patience& patience);

  /// Finalises MPI if we initialised it. That waits for all other ranks, so call it only on
  /// success, as the process exits. If it fails or passes the stall limit, the process exits
  /// with 1.
  static void finalize();

  /// MPI can take back neither a transfer nor a blocking call, and any later call might write to
  /// freed memory. So after this, start() refuses and finalize() does nothing. `after` is a literal
  /// that completes "MPI cannot be used again after".
  static void abandon(const char* after);

  void set_watch(std::unique_ptr<MpiWatch> watch) { watch_ = std::move(watch); }

  [[nodiscard]] const MpiCalls& calls() const { return calls_; }
  [[nodiscard]] bool allows_concurrent_calls() const {
    return thread_level_ == MpiThreadLevel::kConcurrent;
  }
  [[nodiscard]] bool allows_any_thread() const {
    return thread_level_ != MpiThreadLevel::kMainThreadOnly;
  }

  /// A communicator of our own with these world ranks, in this order. Only they call it.
  [[nodiscard]] MpiComm create_comm(const std::vector<int32_t>& world_ranks,
                                    const Patience& patience);
  /// Gives each rank of a communicator from create_comm() the `bytes` of its rank 0.
  [[nodiscard]] std::string broadcast(std::string bytes, MpiComm comm, const Patience& patience);
  /// Sends `bytes` to a rank of such a communicator, and returns as many from it.
  [[nodiscard]] std::string swap(std::string bytes, int peer, MpiComm comm,
                                 const Patience& patience);

 private:
  MpiLibrary();
  void initialize(bool want_threads, const Patience& patience);
  void run(const MpiStep& step, const Patience& patience, std::function<void()> call);
  [[nodiscard]] bool may_hang_in_finalize() const;
  void finalize_without_hanging();

  const MpiCalls& calls_;
  MpiThread thread_;
  std::unique_ptr<MpiWatch> watch_;
  bool initialized_here_ = false;
  MpiThreadLevel thread_level_ = MpiThreadLevel::kMainThreadOnly;
  std::map<std::vector<int32_t>, int> comms_created_;  ///< By their world ranks.
  std::map<MpiComm, MpiStep> creation_of_;
};

}  // namespace hvdrun::runtime
