#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runtime/bootstrap/shared_key.h"
#include "runtime/bootstrap/wire_version.h"
#include "runtime/control/patience.h"
#include "runtime/ops/failure.h"
#include "runtime/ops/roster.h"
#include "runtime/settings/settings.h"

/// How one rank gathers others in init. On each connection both ends prove, by challenge and
/// response, that they hold the same key and run the same version. The key itself is never sent.
namespace hvdrun::runtime {

struct Credentials {
  std::string meeting;  ///< Tells apart the meetings that may use one port.
  SharedKey key;
  int rank = 0;
  std::string host_name;
  std::string version = own_version();
};

struct Gathering {
  std::vector<int> listeners;
  Members ranks;
  /// Completes "waits in init, for", given the ranks that are still missing.
  std::function<std::string(const Members&)> describe;
  /// What it means if patience runs out.
  Failure::Kind kind_of_timeout = Failure::Kind::kStalled;
};

struct AdmittedRank {
  Fd socket;
  std::string details;  ///< As it gave them to ask_admission().
};

/// Waits, watched, until all ranks have proved themselves. Each then waits for send_answer().
/// Throws Interrupted, or FailureError after it has told the ranks that did come why it gave up.
std::map<int, AdmittedRank> admit_ranks(const Gathering& gathering, const Credentials& own,
                                        const Settings& settings, const Patience& patience);

void send_answer(const Fd& socket, std::string bytes, const Patience& patience);

struct Admission {
  enum class Outcome : uint8_t { kAdmitted, kOtherMeeting, kOtherKey, kOtherVersion };

  Outcome outcome;
  std::string refusal;  ///< The error text, unless it is kAdmitted.
};

/// The calling side. `who` is the rank that should be listening, such as "rank 0 on node1".
/// `for_challenge` limits the wait for its first word. Throws as receive_frame() does.
Admission ask_admission(const Fd& socket, const Credentials& own, std::string details,
                        const std::string& who, const Patience& for_challenge,
                        const Patience& patience);

/// Waits, watched, until rank `gatherer` has admitted the others and answers. Throws FailureError
/// with its cause if it gives up, and otherwise as receive_frame() does.
std::string await_answer(const Fd& socket, int rank, int gatherer, const std::string& who,
                         const Settings& settings, const Patience& patience);

/// Runs an exchange of `rank` with `peer`, whom a socket's failure cannot name by itself.
void concerning(int rank, int peer, const std::string& who, const std::function<void()>& step);

}  // namespace hvdrun::runtime
