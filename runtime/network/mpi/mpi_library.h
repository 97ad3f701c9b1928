#pragma once

#include <map>
#include <memory>

#include "base/error.h"
#include "runtime/network/mpi/mpi_thread.h"
#include "runtime/network/mpi/mpi_watch.h"
#include "runtime/network/mpi/shim/mpi_calls.h"

namespace hvdrun::runtime {

/// Initialises and finalises MPI in this process, and makes MPI's blocking calls under an MpiWatch.
/// If such a call fails or its wait is cut short, MPI is abandoned; see abandon(). Not thread-safe,
/// except for abandon() and the accessors. Methods throw Error, which includes MPI's own message if
/// MPI has failed.
class MpiLibrary {
 public:
  /// While this object lives, a background thread lets MPI send the messages that it has queued for
  /// ranks that are still in an earlier blocking call. Keep the object until all ranks are known to
  /// have returned from those calls.
  class BackgroundProgress {
   public:
    BackgroundProgress(MpiLibrary& mpi, MpiComm comm);
    ~BackgroundProgress() { thread_.poll_between_calls(nullptr); }
    BackgroundProgress(const BackgroundProgress&) = delete;
    BackgroundProgress& operator=(const BackgroundProgress&) = delete;

   private:
    MpiThread& thread_;
  };

  /// The first call loads MPI, and initialises it unless the program already has. `watch` is used
  /// until another watch replaces it.
  static MpiLibrary& start(bool want_threads, std::unique_ptr<MpiWatch> watch,
                           const WaitLimit& wait_limit);

  /// Finalises MPI if start() initialised it. Finalising waits for all other ranks, so call this
  /// only when the process is exiting successfully. If finalising fails or passes the stall limit,
  /// the process exits with status 1.
  static void finalize();

  /// Marks MPI as unusable: start() then throws, and finalize() does nothing. MPI cannot cancel a
  /// transfer or a blocking call, so any later call might write to freed memory. `after` is a
  /// string literal that completes the message "MPI cannot be used again after".
  static void abandon(const char* after);

  void set_watch(std::unique_ptr<MpiWatch> watch) { watch_ = std::move(watch); }

  [[nodiscard]] const MpiCalls& calls() const { return calls_; }
  [[nodiscard]] bool allows_concurrent_calls() const {
    return thread_level_ == MpiThreadLevel::kConcurrent;
  }
  [[nodiscard]] bool allows_any_thread() const {
    return thread_level_ != MpiThreadLevel::kMainThreadOnly;
  }

  /// Creates a communicator of these world ranks, in this order. Only those ranks make the call.
  [[nodiscard]] MpiComm create_comm(const std::vector<int32_t>& world_ranks,
                                    const WaitLimit& wait_limit);
  /// Gives each rank of a communicator from create_comm() the `bytes` of its rank 0.
  [[nodiscard]] std::string broadcast(std::string bytes, MpiComm comm, const WaitLimit& wait_limit);
  /// Sends `bytes` to `peer` in a communicator from create_comm(), and returns the same number of
  /// bytes from `peer`.
  [[nodiscard]] std::string swap(std::string bytes, int peer, MpiComm comm,
                                 const WaitLimit& wait_limit);

 private:
  MpiLibrary();
  void initialize(bool want_threads, const WaitLimit& wait_limit);
  void run(const MpiStep& step, const WaitLimit& wait_limit, std::function<void()> call);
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
