#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hvdrun::runtime {

/// MPI's handles, which are pointers in Open MPI and integers in MPICH.
enum class MpiComm : uintptr_t {};
enum class MpiRequest : uintptr_t {};

enum class MpiThreadLevel : uint8_t { kMainThreadOnly, kOneAtATime, kConcurrent };

/// The MPI calls that the runtime makes, behind an interface that is the same for every MPI. Each
/// shim implements the interface, and is compiled against one MPI's mpi.h. A failed call throws
/// through MpiFail.
class MpiCalls {
 public:
  [[nodiscard]] virtual std::string library_version() const = 0;
  [[nodiscard]] virtual bool is_initialized() const = 0;
  [[nodiscard]] virtual bool is_finalized() const = 0;
  [[nodiscard]] virtual MpiThreadLevel thread_level() const = 0;
  [[nodiscard]] virtual int world_rank() const = 0;
  [[nodiscard]] virtual int world_size() const = 0;
  /// The world ranks in the MPI_Comm that `comm` points to, in its order.
  [[nodiscard]] virtual std::vector<int32_t> world_ranks_of(const void* comm) const = 0;

  // The calls from here to swap() wait for other ranks, and cannot be interrupted.
  virtual void initialize(MpiThreadLevel wanted) const = 0;
  virtual void world_barrier() const = 0;
  virtual void finalize() const = 0;
  /// Creates a communicator of these world ranks, in this order. Only those ranks make the call.
  [[nodiscard]] virtual MpiComm create_comm(const std::vector<int32_t>& world_ranks) const = 0;
  /// Broadcasts from the communicator's rank 0.
  virtual void broadcast(std::string& bytes, MpiComm comm) const = 0;
  /// Replaces `bytes` with the same number of bytes from `peer`, which makes the same call.
  virtual void swap(std::string& bytes, int peer, MpiComm comm) const = 0;

  [[nodiscard]] virtual MpiRequest start_send(const void* data, int bytes, int peer,
                                              MpiComm comm) const = 0;
  [[nodiscard]] virtual MpiRequest start_receive(void* data, int bytes, int peer,
                                                 MpiComm comm) const = 0;
  /// Returns whether the request has completed. A completed request is freed, and must not be
  /// tested again.
  [[nodiscard]] virtual bool test(MpiRequest request) const = 0;
  /// Lets MPI send what it has queued. Most MPIs move data only inside a call.
  virtual void make_progress(MpiComm comm) const = 0;

 protected:
  ~MpiCalls() = default;
};

/// Throws an error that holds the name of MPI's function and MPI's own text.
using MpiFail = void (*)(const char* function, const char* text);

/// The only function that a shim exports. Increment the number in its name whenever the
/// declarations in this header change.
extern "C" [[gnu::visibility("default")]] const MpiCalls* hvdrun_mpi_shim_1(MpiFail fail);
inline constexpr char kMpiShimEntry[] = "hvdrun_mpi_shim_1";

}  // namespace hvdrun::runtime
