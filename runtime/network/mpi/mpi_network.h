#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "runtime/network/mpi/mpi_library.h"
#include "runtime/network/mpi/mpi_peer.h"
#include "runtime/network/network.h"

namespace hvdrun::runtime {

/// A Network over MPI's point-to-point calls. It polls for completion, because an abort could not
/// interrupt a wait inside MPI. When finish() returns, no peer depends on further MPI calls by this
/// rank, so an idle rank makes none.
class MpiNetwork : public Network {
 public:
  MpiNetwork(const MpiLibrary& mpi, MpiComm comm, PeerOptions options, PeerMessenger& post)
      : mpi_(mpi), comm_(comm), options_(std::move(options)), post_(post) {}

  [[nodiscard]] std::string_view name() const override { return "mpi"; }
  void start(std::span<const Send> sends, std::span<const Receive> receives) override;
  void finish() override;
  void abort() override { aborted_ = true; }
  std::optional<SilentHost> check_peers() override;
  [[nodiscard]] TransferState state() override;
  [[nodiscard]] bool wants_one_thread() const override { return !mpi_.allows_any_thread(); }

 private:
  void connect_new_peers();
  bool advance(TimePoint now);
  void set_awaited(std::vector<int32_t> ranks);
  void abandon_transfer();
  /// The awaited peers whose hosts have been silent for `limit`. `mutex_` must be held.
  [[nodiscard]] std::vector<int32_t> silent_peers(Duration limit) const;

  const MpiLibrary& mpi_;
  MpiComm comm_;
  PeerOptions options_;
  PeerMessenger& post_;
  std::atomic<bool> aborted_ = false;
  std::atomic<uint64_t> progress_ = 0;
  std::mutex mutex_;  // Held to change the members below, and to read them on another thread.
  std::map<int, MpiPeer> peers_;
  std::vector<int32_t> awaited_;
};

}  // namespace hvdrun::runtime
