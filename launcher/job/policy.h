#pragma once

#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "contract/failure.h"
#include "launcher/hosts/host_admission.h"
#include "launcher/job/outcome.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::launcher {

/// Events that the Supervisor sends to a Policy. After the policy releases a host, the only events
/// from that host are the exits of its processes.
namespace event {

/// Sent at the start and at Policy::deadline(). It may also arrive at other times.
struct Tick {};

struct HostsListed {
  std::vector<std::string> names;
};

/// The answer to action::Admit. Sent again if the host's slots or address change.
struct HostReady {
  JobHost host;
};

/// The host is unusable, and its processes are lost. May be sent twice for the same host.
struct HostFailed {
  std::string name;
  std::string reason;
  std::string hint;
  int status = 0;  ///< Not 0 if the host answered, but cannot run the job.
};

/// The host is about to be taken away. Its processes keep running until they are stopped.
struct HostPreempted {
  std::string name;
};

/// The answer to action::CheckLinks.
struct LinksChecked {
  std::vector<HostPair> blocked;
};

struct Reported {
  int process = 0;                           ///< The index of the rank's ProcessId.
  std::optional<contract::Failure> failure;  ///< Empty if the rank has recovered.
};

struct Exited {
  protocol::Exit exit;
};

/// A rendezvous request in a scope for which Policy::serves() is true.
struct Asked {
  int agent = 0;
  rendezvous::Request request;
};

/// All hosts have been told to stop, whoever wanted that.
struct Stopping {};

}  // namespace event

/// Actions that a Policy returns for the Supervisor to carry out.
namespace action {

/// Connect to a listed host and check that it can run the job.
struct Admit {
  std::string name;
  std::set<std::string> must_reach;
};

/// End the host's agent, with whatever still runs there.
struct Release {
  std::string name;
};

/// Test the connections between the admitted hosts. A big job tests only a sample of its hosts, in
/// which the suspects come first.
struct CheckLinks {
  std::set<std::string> suspects;
};

/// Label the process's further output with `rank`, in a job of `size` ranks.
struct SetRank {
  protocol::ProcessId id;
  int rank = 0;
  int size = 0;
};

struct Start {
  int agent = 0;
  protocol::Spawn spawn;
  std::optional<int> rank;  ///< Nothing for a helper.
  int size = 0;
};

struct Send {
  int agent = 0;
  protocol::ToAgent message;
};

/// Fail the rendezvous requests that wait for a value from this rank.
struct EndWaits {
  int rank = 0;
  std::string reason;
};

/// Drop the rendezvous's values in every scope for which `is_obsolete` returns true.
struct ForgetScopes {
  bool (*is_obsolete)(const std::string& scope) = nullptr;
};

struct Announce {
  std::string text;
};

struct StopJob {
  int signal = 0;
  /// Something outside the job is ending it, so the ranks get the time to save their work.
  bool from_outside = false;
};

}  // namespace action

using Event = std::variant<event::Tick, event::HostsListed, event::HostReady, event::HostFailed,
                           event::HostPreempted, event::LinksChecked, event::Reported,
                           event::Exited, event::Asked, event::Stopping>;
using Action = std::variant<action::Admit, action::Release, action::CheckLinks, action::SetRank,
                            action::Start, action::Send, action::EndWaits, action::ForgetScopes,
                            action::Announce, action::StopJob>;
using Actions = std::vector<Action>;

/// Decides what runs where in one kind of job, when the job ends, and why. Events and the time go
/// in, and actions come out. No I/O.
class Policy {
 public:
  virtual ~Policy() = default;

  [[nodiscard]] virtual Actions on(const Event& event, TimePoint now) = 0;
  [[nodiscard]] virtual std::optional<TimePoint> deadline() const = 0;

  /// Whether the policy, instead of the store, answers rendezvous requests in this scope.
  [[nodiscard]] virtual bool serves(const std::string& /*scope*/) const { return false; }
  [[nodiscard]] virtual std::vector<std::string> hosts_by_rank() const = 0;
  /// The index of the ProcessId that has `rank` at present.
  [[nodiscard]] virtual int process_of(int rank) const { return rank; }
  /// Empty as long as the job can still succeed.
  [[nodiscard]] virtual std::optional<Outcome> failure() const = 0;
};

}  // namespace hvdrun::launcher
