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

/// The channel for a meeting, the first step of init, in which rank 0 broadcasts an invitation that
/// tells the other ranks how to connect to it. All later traffic uses the ranks' own links.
class Bootstrap {
 public:
  virtual ~Bootstrap() = default;

  /// Waits for all ranks, and gives each the bytes that rank 0 passed.
  virtual std::string meet(const std::string& invitation, const WaitLimit& wait_limit) = 0;
};

struct Meeting {
  std::string scope;  ///< The key scope in the rendezvous store, unique to this meeting.
  int rank = 0;
  int size = 1;
  /// The launched ranks that take part, or empty if all do. The ranks that are left out may exit
  /// during the meeting.
  std::vector<int32_t> only;
  /// Set if all ranks are known to be in init already. Rank 0 then does not wait for the other
  /// ranks in meet(), and they wait at most this long for rank 0.
  std::optional<Duration> limit;
  Settings settings;  ///< For the stall warning time and the stall limit.
};

/// Returns the scope for meeting number `meeting` of these launched ranks.
std::string meeting_scope(const std::vector<int32_t>& launched, int meeting);

/// Meets through the rendezvous store of hvdrun's or Horovod's launcher.
std::unique_ptr<Bootstrap> make_store_bootstrap(std::string address, int port, Meeting meeting);

std::unique_ptr<Bootstrap> make_mpi_bootstrap(MpiLibrary& mpi, MpiComm comm);

/// What the ranks can rely on before they have met, given how they were started.
struct Access {
  SharedKey key;
  /// All ranks are known to run on this host, so they need no network port.
  bool one_host = false;
};

struct DirectMeeting {
  std::string host;  ///< Rank 0's host.
  int port = 0;      ///< If 0, the port is derived from the tag.
  std::string tag;   ///< Unique to this meeting.
  int rank = 0;
  int size = 1;
};

/// Meets through a socket that rank 0 opens. A job on one host uses a Unix socket, and each end
/// checks the other's user. Any other job uses a TCP port, and both ends prove that they hold the
/// key.
std::unique_ptr<Bootstrap> make_direct_bootstrap(DirectMeeting meeting, const Access& access,
                                                 const Settings& settings);

}  // namespace hvdrun::runtime
