#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/hosts/host_pool.h"
#include "launcher/hosts/layout.h"
#include "launcher/spec/start_failure.h"

/// The steps of starting a job that waits for all of its hosts. Each step runs the loop until it is
/// done, and prints which hosts are pending if that takes long.
namespace hvdrun::launcher {

/// No addresses were found at which all hosts reach each other, or an agent was lost in the trial.
struct TrialFailure : StartFailure {
  explicit TrialFailure(const std::string& message) : StartFailure(kHostFailureStatus, message) {}

  std::optional<int> lost_agent;
  /// The names of each caller and the host that it could not reach.
  std::vector<std::pair<std::string, std::string>> blocked;
};

/// "waiting for 1 of 2 hosts: node2 (connecting)", for some agents of the pool.
std::string describe_pending(HostPool& pool, const std::set<int>& pending);

/// Reaches and probes the hosts, all at once, until each is ready or has failed.
void connect_all(HostPool& pool, const std::vector<discovery::Host>& hosts);

/// Throws StartFailure, naming every host that failed.
void require_all_ready(const HostPool& pool);

/// Has the hosts read the command's scripts again, which updates each AgentConnection::report(). A
/// host that does not answer in time is disconnected.
void read_scripts_again(const JobSpec& spec, HostPool& pool, const std::vector<JobHost>& hosts);

/// Has the agents try each other's addresses, and sets each host's `interface`. If that is already
/// set, only its address is tried. Throws TrialFailure, after setting `interface` for the hosts
/// that were reached.
void choose_addresses(const JobSpec& spec, HostPool& pool, std::vector<JobHost>& hosts);

/// Tries the chosen addresses again on ephemeral ports, which NCCL and torch.distributed use.
/// Returns a line for each pair that is blocked.
std::vector<std::string> blocked_outside_range(HostPool& pool, const std::vector<JobHost>& hosts);

/// Throws StartFailure if the job asks for GPUs, and a firewall would keep NCCL from connecting.
void require_ports_for_gpus(const JobSpec& spec, HostPool& pool, const std::vector<JobHost>& hosts);

}  // namespace hvdrun::launcher
