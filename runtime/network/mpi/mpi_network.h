#pragma once

#include <atomic>
#include <vector>

#include "runtime/network/mpi/mpi_library.h"
#include "runtime/network/network.h"

namespace hvdrun::runtime {

/// MPI's point-to-point calls. It polls them rather than wait inside MPI, which no abort could end.
class MpiNetwork : public Network {
 public:
  MpiNetwork(const MpiLibrary& mpi, MpiLibrary::Handle comm) : mpi_(mpi), comm_(comm) {}

  [[nodiscard]] std::string_view name() const override { return "mpi"; }
  void start(std::span<const Send> sends, std::span<const Receive> receives) override;
  void finish() override;
  void abort() override { aborted_ = true; }
  [[nodiscard]] bool wants_one_thread() const override { return !mpi_.allows_any_thread(); }

 private:
  const MpiLibrary& mpi_;
  MpiLibrary::Handle comm_;
  std::vector<MpiLibrary::Handle> requests_;
  std::atomic<bool> aborted_{false};
};

}  // namespace hvdrun::runtime
