#pragma once

#include <memory>
#include <vector>

#include "runtime/cpu/local_transport.h"
#include "runtime/cpu/transfer.h"
#include "runtime/ops/request.h"

namespace hvdrun::runtime {

/// Moves data to and from any rank: through shared memory on this host, and through the network
/// otherwise. Not thread-safe, except for abort() and states().
class Fabric {
 public:
  /// `local` is null for a rank that shares memory with no other.
  Fabric(std::unique_ptr<LocalTransport> local, std::unique_ptr<Network> network)
      : local_(std::move(local)), network_(std::move(network)) {}

  /// Performs all sends and receives concurrently, and waits for them. A piece may be empty, but
  /// its peer must not be this rank.
  void exchange(std::span<const Send> sends, std::span<const Receive> receives,
                const Reduce* reduce = nullptr, std::span<const Copy> copies = {});

  /// The owners of all parts must share memory with this rank.
  void allreduce_locally(const Part& own, std::span<const Part> others, const Reduction& reduction);

  void abort();

  /// Returns one state for each transport.
  [[nodiscard]] std::vector<TransferState> states() const;

  [[nodiscard]] bool is_local(int rank) const { return local_ && local_->reaches(rank); }
  [[nodiscard]] Network& network() const { return *network_; }

  /// Logs the bytes moved through each transport since the last call.
  void log_traffic(int rank);

 private:
  template <typename Piece>
  void route(std::span<const Piece> pieces, std::vector<Piece>& near, std::vector<Piece>& far);
  void move_pieces(const Reduce* reduce, std::span<const Copy> copies);

  std::unique_ptr<LocalTransport> local_;
  std::unique_ptr<Network> network_;
  std::vector<Send> near_sends_, far_sends_;
  std::vector<Receive> near_receives_, far_receives_;
  Buffer operands_;
  uint64_t near_bytes_ = 0;
  uint64_t far_bytes_ = 0;
};

}  // namespace hvdrun::runtime
