#pragma once

#include <cstdint>
#include <string>

#include "runtime/ops/roster.h"

namespace hvdrun::runtime {

/// MPI, loaded at run time in either ABI. Open MPI's handles are pointers and those of MPICH and
/// Intel MPI are ints; on 64-bit little-endian machines both travel in a zeroed word.
/// Every method throws Error with MPI's own text.
class MpiLibrary {
 public:
  using Handle = uintptr_t;

  /// Loads MPI, and initialises it unless the program has. Once per process.
  static MpiLibrary& start(bool want_threads);

  /// Finalises MPI if we initialised it. That waits for all other ranks, so call it only on
  /// success.
  static void finalize();

  /// MPI cannot take back a transfer, and any later call might finish it into freed memory. So
  /// after this, start() refuses and finalize() does nothing.
  static void abandon();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool allows_concurrent_calls() const { return thread_level_ >= kMultiple; }
  [[nodiscard]] bool allows_any_thread() const { return thread_level_ >= kSerialized; }

  /// The world ranks in the communicator that `comm` points to, in its order.
  [[nodiscard]] std::vector<int32_t> world_ranks_of(const void* comm) const;
  /// A communicator of our own with these world ranks, in this order. Only they call it.
  [[nodiscard]] Handle create_comm(const std::vector<int32_t>& world_ranks) const;

  void broadcast(std::string& bytes, Handle comm) const;  ///< from its rank 0
  [[nodiscard]] Handle start_send(const void* data, int bytes, int peer, Handle comm) const;
  [[nodiscard]] Handle start_receive(void* data, int bytes, int peer, Handle comm) const;
  bool is_done(Handle& request) const;

 private:
  static constexpr int kSerialized = 2;
  static constexpr int kMultiple = 3;

  explicit MpiLibrary(bool want_threads);
  [[nodiscard]] void* symbol(const char* name) const;
  void check(int code, const char* function) const;
  template <typename... Args>
  void call(const char* function, Args... args) const;
  [[nodiscard]] bool may_hang_in_finalize() const;
  [[nodiscard]] Handle group_of(Handle comm) const;

  void* library_;
  bool is_open_mpi_;
  Handle world_, byte_, errors_return_, status_ignore_;
  void *isend_, *irecv_, *test_;
  bool initialised_here_ = false;
  int thread_level_ = 0;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace hvdrun::runtime
