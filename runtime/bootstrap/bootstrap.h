#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/bootstrap/shared_key.h"
#include "runtime/control/socket.h"
#include "runtime/network/mpi/mpi_library.h"
#include "runtime/settings/settings.h"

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
  Settings settings;  ///< For the stall warning time and the stall limit.
};

/// A name for the meeting of these launched ranks that has this number.
std::string meeting_scope(const std::vector<int32_t>& launched, int meeting);

/// Through the launcher's rendezvous, or Horovod's.
std::unique_ptr<Bootstrap> make_store_bootstrap(std::string address, int port, Meeting meeting);

std::unique_ptr<Bootstrap> make_mpi_bootstrap(MpiLibrary& mpi, MpiComm comm);

/// What a job's starter lets its ranks rely on before they have met.
struct Access {
  SharedKey key;
  /// All ranks are known to run on this host, so they need no network port.
  bool one_host = false;
};

struct DirectMeeting {
  std::string host;  ///< Of rank 0.
  int port = 0;      ///< If it is 0, the port follows from the tag.
  std::string tag;   ///< Unique to this meeting.
  int rank = 0;
  int size = 1;
};

/// Through a socket that rank 0 opens. On one host that is a Unix socket, on which both ends check
/// the other's user. Otherwise it is a port, on which both prove that they hold the key.
std::unique_ptr<Bootstrap> make_direct_bootstrap(DirectMeeting meeting, const Access& access,
                                                 const Settings& settings);

}  // namespace hvdrun::runtime
