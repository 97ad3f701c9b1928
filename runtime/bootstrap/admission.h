#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runtime/bootstrap/shared_key.h"
#include "runtime/bootstrap/wire_version.h"
#include "runtime/control/wait_limit.h"
#include "runtime/ops/failure.h"
#include "runtime/ops/roster.h"
#include "runtime/settings/settings.h"

/// The handshake by which one rank accepts connections from other ranks during init. On each
/// connection both ends prove, by challenge and response, that they hold the same key and run the
/// same version. The key itself is never sent.
namespace hvdrun::runtime {

struct Credentials {
  /// Distinguishes the meetings (see bootstrap.h) that may use the same port.
  std::string meeting;
  SharedKey key;
  int rank = 0;
  std::string host_name;
  std::string version = own_version();
};

struct ExpectedRanks {
  std::vector<int> listeners;
  Members ranks;
  /// Describes the ranks that are still missing. The text follows "waits in init, for".
  std::function<std::string(const Members&)> describe;
  /// The kind of failure to report if the deadline passes.
  Failure::Kind kind_of_timeout = Failure::Kind::kStalled;
};

struct AdmittedRank {
  Fd socket;
  std::string details;  ///< The `details` that the rank passed to ask_admission().
};

/// Waits, under the stall check, until all of `expected.ranks` have connected and authenticated.
/// Each admitted rank then waits for send_answer(). Throws Interrupted or FailureError. The cause
/// of a FailureError is first sent to the ranks that were already admitted.
std::map<int, AdmittedRank> admit_ranks(const ExpectedRanks& expected, const Credentials& own,
                                        const Settings& settings, const WaitLimit& wait_limit);

void send_answer(const Fd& socket, std::string bytes, const WaitLimit& wait_limit);

struct Admission {
  enum class Outcome : uint8_t { kAdmitted, kOtherMeeting, kOtherKey, kOtherVersion };

  Outcome outcome;
  std::string refusal;  ///< The error text. Empty for kAdmitted.
};

/// The connecting side of the handshake. `who` describes the rank that should be listening, such as
/// "rank 0 on node1". `for_challenge` limits the wait for the listener's challenge. Throws like
/// receive_frame().
Admission ask_admission(const Fd& socket, const Credentials& own, std::string details,
                        const std::string& who, const WaitLimit& for_challenge,
                        const WaitLimit& wait_limit);

/// Waits, under the stall check, until rank `gatherer` has admitted all ranks, and returns the
/// bytes from its send_answer(). If that rank fails, throws FailureError with its cause. Otherwise
/// throws like receive_frame().
std::string await_answer(const Fd& socket, int rank, int gatherer, const std::string& who,
                         const Settings& settings, const WaitLimit& wait_limit);

/// Runs `step`, in which `rank` communicates with `peer`. Rethrows an Error as a FailureError, and
/// makes `peer` the culprit of a socket failure, which names no rank by itself. `who` describes
/// `peer` in the message.
void blame_peer_on_error(int rank, int peer, const std::string& who,
                         const std::function<void()>& step);

}  // namespace hvdrun::runtime
