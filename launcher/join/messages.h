#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "contract/user_secret.h"
#include "launcher/protocol/messages.h"
#include "launcher/spec/job_spec.h"

/// The messages between the copies of hvdrun in one job. A follower keeps one control connection to
/// the leader, and opens another connection for each agent. All use TLS with a key derived from the
/// user's secret.
namespace hvdrun::launcher {

/// Describes a copy. The first message of its control connection.
struct Hello {
  std::string name;
  std::optional<int> node_rank;
  std::optional<int> slots;
  int slots_without_gpus = 1;
  discovery::SlotRule slot_rule = discovery::SlotRule::kDefault;
  std::string role;
  /// The next three fields must be the same in all copies.
  int min_copies = 0;
  int max_copies = 0;
  std::vector<std::string> command;
  /// The Setup for this copy's agent, so that its ranks get this copy's variables and folder.
  protocol::Setup setup;
  HVDRUN_WIRE_FIELDS(name, node_rank, slots, slots_without_gpus, slot_rule, role, min_copies,
                     max_copies, command, setup)
};

/// The leader's order to start an agent, and the first message of that agent's connection.
struct AgentTicket {
  std::string token;
  HVDRUN_WIRE_FIELDS(token)
};

/// The first frame of each connection. Its layout never changes, so any version can read it.
struct Greeting {
  std::string version;
  std::string body;  ///< An encoded ToLeader.
  HVDRUN_WIRE_FIELDS(version, body)
};

/// Tells a follower that the job is over, or that it may not join. The layout and the index in
/// ToFollower must never change.
struct Dismissal {
  int status = 0;
  std::string report;
  /// The leader has printed `report` too.
  bool reported = false;
  HVDRUN_WIRE_FIELDS(status, report, reported)
};

using ToLeader = std::variant<Hello, AgentTicket>;
using ToFollower = std::variant<Dismissal, AgentTicket>;

/// own_hello() and tls_key() require a spec that has `join`.
Hello own_hello(const JobSpec& spec);
std::string tls_key(const JobSpec& spec, const contract::UserSecret& secret);

std::string encode_greeting(const ToLeader& message);

}  // namespace hvdrun::launcher
