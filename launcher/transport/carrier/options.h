#pragma once

#include <string>
#include <vector>

#include "base/clock.h"
#include "discovery/schedulers/slurm_nodes.h"

namespace hvdrun::transport {

/// One host, as the user named it.
struct Destination {
  std::string host;  ///< A name, an ssh_config alias or an address (IPv6 without brackets).
  std::string user;  ///< Empty: ssh_config decides.
  int port = 0;      ///< 0: Options::ssh_port, else ssh_config.
};

class Route;

enum class SshClient { kAuto, kLibssh, kProgram };

/// How to reach hosts. The defaults suit a job over SSH.
struct Options {
  std::string agent_path;  ///< Empty: hvdrun-agent beside this program.
  int ssh_port = 0;
  std::string ssh_identity_file;
  std::vector<std::string> ssh_options;  ///< Each as for `ssh -o`: "Key=value".
  SshClient ssh_client = SshClient::kAuto;
  /// The timeout of one connection attempt, unless ssh_config has a ConnectTimeout.
  Duration connect_timeout = std::chrono::seconds(20);
  /// How long to keep trying a name that does not resolve or a host that is not up yet.
  Duration wait_for_hosts{};
  /// The most connections being set up at once.
  int fan_out = 64;

  // Alternatives to SSH. The first of them that is set applies.

  /// If set, the only route to all hosts. Not owned; it must outlive each attempt at the job.
  Route* route = nullptr;
  /// The port on which the hosts run `hvdrun-agent listen`.
  int agent_port = 0;
  std::string agent_key_file;  ///< The secret shared with those hosts. Empty: ~/.ssh/id_rsa.
  /// A program that runs a command on a host. {host} and {command} in its words are filled in.
  std::vector<std::string> remote_exec;
  /// If this has any groups, agents are started in Slurm job steps.
  discovery::SlurmNodes slurm;
  /// How long Slurm may take to start a step, which includes the site's prolog.
  Duration step_timeout = std::chrono::minutes(10);

  /// The ports on which the launcher may listen for agents that dial back. 0 for any port.
  int low_port = 0;
  int high_port = 0;
};

}  // namespace hvdrun::transport
