#pragma once

#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "contract/failure.h"
#include "launcher/hosts/admission.h"
#include "launcher/job/outcome.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::launcher {

/// What the Supervisor tells a Policy. Nothing is said of a host that the policy has released, but
/// for the exits of its processes.
namespace event {

/// The first event, and the one at Policy::deadline().
struct Tick {};

struct HostsListed {
  std::vector<std::string> names;
};

/// The answer to action::Admit, and again if the host's slots or address change.
struct HostReady {
  JobHost host;
};

/// The host's processes are beyond saving. It may be said twice.
struct HostFailed {
  std::string name;
  std::string reason;
  std::string hint;
  int status = 0;  ///< Not 0 if the host answered, but cannot run the job.
};

/// The host is about to go. Its processes run on until they are stopped.
struct HostPreempted {
  std::string name;
};

/// The answer to action::CheckLinks.
struct LinksChecked {
  std::vector<HostPair> blocked;
};

struct Reported {
  int process = 0;                           ///< The index of the rank's ProcessId.
  std::optional<contract::Failure> failure;  ///< Nothing if it has recovered.
};

struct Exited {
  protocol::Exit exit;
};

/// A request in a scope that the policy serves.
struct Asked {
  int agent = 0;
  rendezvous::Request request;
};

/// All hosts have been told to stop, whoever wanted that.
struct Stopping {};

}  // namespace event

/// What a Policy has the Supervisor do.
namespace action {

/// Reach and check a listed host.
struct Admit {
  std::string name;
  std::set<std::string> must_reach;
};

/// End the host's agent, with whatever still runs there.
struct Release {
  std::string name;
};

/// Have the admitted hosts call each other. In a big job only some do, and the suspects are among
/// them.
struct CheckLinks {
  std::set<std::string> suspects;
};

/// From now on the process's output appears under this rank, of `size`.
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

/// End the waits in the rendezvous for what this rank was to write.
struct EndWaits {
  int rank = 0;
  std::string reason;
};

/// Drop the rendezvous's values in these scopes.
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

  /// Whether the policy answers the requests in this scope of the rendezvous, in the store's place.
  [[nodiscard]] virtual bool serves(const std::string& /*scope*/) const { return false; }
  [[nodiscard]] virtual std::vector<std::string> hosts_by_rank() const = 0;
  /// The index of the ProcessId of one of those ranks.
  [[nodiscard]] virtual int process_of(int rank) const { return rank; }
  /// Nothing for as long as the job may yet succeed.
  [[nodiscard]] virtual std::optional<Outcome> failure() const = 0;
};

}  // namespace hvdrun::launcher
