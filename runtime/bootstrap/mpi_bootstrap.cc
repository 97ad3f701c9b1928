#include "runtime/bootstrap/bootstrap.h"

namespace hvdrun::runtime {
namespace {

class MpiBootstrap : public Bootstrap {
 public:
  MpiBootstrap(const MpiLibrary& mpi, MpiLibrary::Handle comm) : mpi_(mpi), comm_(comm) {}

  /// Creating the communicator has already waited for all ranks.
  std::string meet(const std::string& invitation, const Patience& /*patience*/) override {
    std::string bytes = invitation;
    mpi_.broadcast(bytes, comm_);
    return bytes;
  }

 private:
  const MpiLibrary& mpi_;
  MpiLibrary::Handle comm_;
};

}  // namespace

std::unique_ptr<Bootstrap> make_mpi_bootstrap(const MpiLibrary& mpi, MpiLibrary::Handle comm) {
  return std::make_unique<MpiBootstrap>(mpi, comm);
}

}  // namespace hvdrun::runtime
