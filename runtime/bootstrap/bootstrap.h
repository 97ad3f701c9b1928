#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/control/socket.h"
#include "runtime/network/mpi/mpi_library.h"

namespace hvdrun::runtime {

/// How the ranks of a job first hear from rank 0. All else goes over their own links.
class Bootstrap {
 public:
  virtual ~Bootstrap() = default;

  /// Waits for all ranks, and gives each the bytes that rank 0 passed.
  virtual std::string meet(const std::string& invitation, const Patience& patience) = 0;
};

struct Meeting {
  std::string scope;  ///< unique to this meeting
  int rank = 0;
  int size = 1;
  /// The launched ranks of a job that leaves others out. Those others may exit meanwhile.
  std::vector<int32_t> only;
  /// Set if all ranks are known to be in init already. Rank 0 then waits for nobody here, and the
  /// others wait this long for it.
  std::optional<Duration> limit;
};

/// Through the launcher's rendezvous, or Horovod's.
std::unique_ptr<Bootstrap> make_store_bootstrap(std::string address, int port, Meeting meeting);

std::unique_ptr<Bootstrap> make_mpi_bootstrap(const MpiLibrary& mpi, MpiLibrary::Handle comm);

/// Through a port that rank 0 opens on `host`: `port`, or if that is 0 one that follows from `tag`,
/// which is unique to this meeting.
std::unique_ptr<Bootstrap> make_direct_bootstrap(std::string host, int port, std::string tag,
                                                 int rank, int size);

}  // namespace hvdrun::runtime
