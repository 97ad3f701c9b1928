#include "runtime/bootstrap/bootstrap.h"

namespace hvdrun::runtime {
namespace {

class MpiBootstrap : public Bootstrap {
 public:
  MpiBootstrap(MpiLibrary& mpi, MpiComm comm) : mpi_(mpi), comm_(comm) {}

  /// Creating the communicator has already waited for all ranks.
  std::string meet(const std::string& invitation, const WaitLimit& wait_limit) override {
    return mpi_.broadcast(invitation, comm_, wait_limit);
  }

 private:
  MpiLibrary& mpi_;
  MpiComm comm_;
};

}  // namespace

std::unique_ptr<Bootstrap> make_mpi_bootstrap(MpiLibrary& mpi, MpiComm comm) {
  return std::make_unique<MpiBootstrap>(mpi, comm);
}

}  // namespace hvdrun::runtime
