#include "runtime/network/mpi/mpi_network.h"

#include "runtime/control/fiber.h"
#include "runtime/control/spin.h"

namespace hvdrun::runtime {

void MpiNetwork::start(std::span<const Send> sends, std::span<const Receive> receives) {
  if (aborted_) throw Error("aborted");
  for (const Receive& piece : receives) {
    requests_.push_back(
        mpi_.start_receive(piece.data, static_cast<int>(piece.bytes), piece.peer, comm_));
  }
  for (const Send& piece : sends) {
    requests_.push_back(
        mpi_.start_send(piece.data, static_cast<int>(piece.bytes), piece.peer, comm_));
  }
}

void MpiNetwork::finish() {
  Spin spin;
  for (MpiLibrary::Handle& request : requests_) {
    do {
      if (aborted_) {
        MpiLibrary::abandon();
        throw Error("aborted");
      }
      if (!spin.pause()) Fiber::pause_if_late();
    } while (!mpi_.is_done(request));
  }
  requests_.clear();
}

}  // namespace hvdrun::runtime
