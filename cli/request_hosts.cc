#include <algorithm>

#include "base/error.h"
#include "base/shell_words.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "cli/request.h"
#include "cli/values.h"
#include "discovery/hostfile/host_filter.h"
#include "discovery/plan/rank_plan.h"
#include "discovery/schedulers/allocation.h"

namespace hvdrun::cli {
namespace {

using discovery::HostList;
using launcher::JobSpec;

/// Pods are often scheduled, and their images pulled, after the launcher has started.
constexpr auto kPodStartTimeout = std::chrono::minutes(10);

std::string variable(const JobSpec& job, const std::string& name) {
  const auto found = job.inherited_environment.find(name);
  return found == job.inherited_environment.end() ? "" : found->second;
}

HostList listed_hosts(const Arguments& arguments, JobSpec& job) {
  if (const auto text = arguments.value("--hosts")) return discovery::parse_host_list(*text);
  if (const auto path = arguments.value("--hostfile")) return discovery::read_hostfile(*path);
  if (auto allocation = discovery::find_allocation(job.inherited_environment)) {
    job.transport.use_srun = allocation->scheduler == discovery::Scheduler::kSlurm;
    job.transport.srun_on_this_machine = allocation->list.hosts.size() > 1;
    return std::move(allocation->list);
  }
  return {.source = "this machine"};
}

/// A scheduler counts tasks or CPUs, which are only a guess at ranks: an interactive shell on a
/// node with four GPUs is one task. So the user's own counts win.
void override_scheduler(const Arguments& arguments, const JobSpec& job, HostList& list) {
  if (arguments.has("--hosts") || arguments.has("--hostfile") ||
      discovery::is_mpijob_launcher(job.inherited_environment)) {
    return;
  }
  if (arguments.has("--slots-per-host")) {
    for (discovery::Host& host : list.hosts) host.slots.reset();
  } else if (list.hosts.size() == 1 && job.num_proc) {
    list.hosts[0].slots = job.num_proc;
  }
}

void choose_hosts(const Arguments& arguments, Request& request) {
  JobSpec& job = request.job;
  HostList list = listed_hosts(arguments, job);
  override_scheduler(arguments, job, list);
  const bool selects = arguments.has("--include") || arguments.has("--exclude");
  const auto slots = arguments.value("--slots-per-host");
  if (list.hosts.empty() && (selects || slots)) list.hosts.push_back({.name = "localhost"});

  if (arguments.has("--include")) include_hosts(list, join(arguments.values("--include"), "@"));
  if (arguments.has("--exclude")) exclude_hosts(list, join(arguments.values("--exclude"), "@"));
  if (slots) {
    const int count = whole_number(*slots, "--slots-per-host", 1, discovery::kMaxSlots);
    for (discovery::Host& host : list.hosts) host.slots = host.slots.value_or(count);
  }
  job.hosts = std::move(list.hosts);
  job.hosts_source = std::move(list.source);
  request.warnings.insert(request.warnings.end(), list.warnings.begin(), list.warnings.end());
}

/// As in horovodrun, 0 counts as not given.
std::optional<Duration> start_timeout(const Arguments& arguments, const JobSpec& job) {
  Duration time = seconds(arguments.value("--start-timeout").value_or("0"), "--start-timeout", 0);
  const std::string inherited = variable(job, "HOROVOD_START_TIMEOUT");
  if (time == Duration() && !inherited.empty())
    time = seconds(inherited, "HOROVOD_START_TIMEOUT", 0);
  return time == Duration() ? std::nullopt : std::optional(time);
}

void read_timeouts(const Arguments& arguments, JobSpec& job) {
  const auto given = start_timeout(arguments, job);
  if (discovery::is_mpijob_launcher(job.inherited_environment)) {
    job.transport.wait_for_hosts = given.value_or(kPodStartTimeout);
  }
  if (const auto text = arguments.value("--wait-for-hosts")) {
    job.transport.wait_for_hosts = seconds(*text, "--wait-for-hosts", 0);
  }
  if (const auto text = arguments.value("--connect-timeout")) {
    job.transport.connect_timeout = seconds(*text, "--connect-timeout", 0.001);
  }
  job.start_timeout = given.value_or(job.start_timeout + job.transport.wait_for_hosts);
}

void read_ssh_flags(const Arguments& arguments, transport::Options& options) {
  if (const auto text = arguments.value("--ssh-port")) {
    options.ssh_port = whole_number(*text, "--ssh-port", 1, 65535);
  }
  options.ssh_identity_file = arguments.value("--ssh-identity-file").value_or("");
  options.ssh_options = arguments.values("--ssh-option");
  if (const auto text = arguments.value("--ssh-client")) {
    using enum transport::SshClient;
    constexpr transport::SshClient kClients[] = {kAuto, kLibssh, kProgram};
    options.ssh_client = kClients[one_of(*text, "--ssh-client", {"auto", "libssh", "program"})];
  }
  if (const auto text = arguments.value("--fan-out")) {
    options.fan_out = whole_number(*text, "--fan-out", 1, discovery::kMaxHosts);
  }
}

void read_alternatives_to_ssh(const Arguments& arguments, JobSpec& job) {
  transport::Options& options = job.transport;
  if (const auto text = arguments.value("--agent-port")) {
    options.agent_port = whole_number(*text, "--agent-port", 1, 65535);
  }
  options.agent_key_file = arguments.value("--agent-key").value_or("");
  if (const auto text = arguments.value("--remote-exec")) {
    if (options.agent_port != 0) throw InputError("give --remote-exec or --agent-port, not both");
    options.remote_exec = shell_split(*text, "--remote-exec");
    if (options.remote_exec.empty()) throw InputError("--remote-exec needs a command");
    return;
  }
  // How MPIJob v1 tells each MPI to do without SSH.
  for (const char* name : {"OMPI_MCA_plm_rsh_agent", "I_MPI_HYDRA_BOOTSTRAP_EXEC"}) {
    if (variable(job, name).ends_with("/kubexec.sh")) options.remote_exec = {variable(job, name)};
  }
}

}  // namespace

void read_host_flags(const Arguments& arguments, Request& request) {
  if (const auto text = arguments.value("--num-proc")) {
    request.job.num_proc = whole_number(*text, "-np", 1, discovery::kMaxRanks);
  }
  choose_hosts(arguments, request);
  read_timeouts(arguments, request.job);
  read_ssh_flags(arguments, request.job.transport);
  read_alternatives_to_ssh(arguments, request.job);
}

}  // namespace hvdrun::cli
