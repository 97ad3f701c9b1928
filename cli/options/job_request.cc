#include "cli/options/job_request.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/setting.h"
#include "base/shell_words.h"
#include "base/typed_text.h"
#include "cli/options/batch_job.h"
#include "cli/options/host_choice.h"
#include "cli/options/join_choice.h"
#include "cli/options/stall_limits.h"
#include "cli/options/torchrun_defaults.h"
#include "discovery/plan/rank_plan.h"
#include "launcher/spec/sync_options.h"

namespace hvdrun::cli {
namespace {

bool in_mpijob(const Options& options) {
  return discovery::is_mpijob_launcher(options.job.inherited_environment);
}

std::string tuned(const Options& options, const std::string& variable) {
  const auto found = options.tuning.find(variable);
  return found == options.tuning.end() ? "" : found->second.text;
}

/// The MPI Operator puts its discovery script beside its hostfile.
std::string mpijob_script(const Options& options, const discovery::HostList& hosts) {
  if (options.hosts.list || options.hosts.file || !in_mpijob(options)) return "";
  const std::string path =
      hosts.source.substr(0, hosts.source.rfind('/') + 1) + "discover_hosts.sh";
  if (!path.starts_with('/') || ::access(path.c_str(), X_OK) != 0) return "";
  return shell_quote(path);
}

std::optional<elastic::Options> elastic_options(const Options& options,
                                                const discovery::HostList& hosts) {
  elastic::Options elastic = options.elastic;
  if (elastic.script.empty() && !options.min_size) return std::nullopt;

  const std::optional<int> num_proc = options.job.num_proc;
  elastic.min_size = options.min_size.value_or(num_proc.value_or(1));
  elastic.start_size = num_proc.value_or(elastic.min_size);
  elastic.max_size = options.max_size.value_or(discovery::kMaxRanks);
  if (elastic.min_size > elastic.start_size) {
    throw InputError(sformat("--min-np {} is more than -np {}, the size to start with",
                             elastic.min_size, elastic.start_size));
  }
  if (elastic.max_size < elastic.start_size) {
    throw InputError(sformat("--max-np {} is less than {} {}", elastic.max_size,
                             num_proc ? "-np" : "--min-np", elastic.start_size));
  }

  if (elastic.script.empty()) elastic.script = mpijob_script(options, hosts);
  if (elastic.script.empty()) return elastic;
  if (!options.hosts.include.empty() || !options.hosts.exclude.empty()) {
    throw InputError(
        "--include and --exclude do not apply to a discovery script\n  Have the script print only "
        "the hosts to use, as with: --host-discovery-script './hosts.sh | grep -v node3'");
  }
  elastic.default_slots = options.hosts.slots;
  elastic.ranks_per_host = asked_ranks_per_host(options);
  if (!elastic.default_slots && in_mpijob(options) && !hosts.hosts.empty()) {
    // MPIJob's script prints no slot counts, and its hostfile gives all workers the same count.
    elastic.default_slots = hosts.hosts.back().slots;
  }
  return elastic;
}

transport::Options transport_options(const Options& options, const ChosenHosts& chosen) {
  transport::Options transport = options.job.transport;
  transport.slurm = chosen.slurm;
  if (options.start_timeout != Duration()) transport.step_timeout = options.start_timeout;
  if (options.wait_for_hosts) {
    transport.wait_for_hosts = *options.wait_for_hosts;
  } else if (in_mpijob(options)) {
    transport.wait_for_hosts =
        options.start_timeout == Duration() ? kPodStartTimeout : options.start_timeout;
  }
  if (const auto& ports = options.job.network.ports) {
    transport.low_port = ports->low;
    transport.high_port = ports->high;
  }
  if (!transport.remote_exec.empty()) {
    if (transport.agent_port != 0) throw InputError("give --remote-exec or --agent-port, not both");
    return transport;
  }
  // This is how MPIJob v1 tells each MPI to do without SSH.
  const launcher::Environment& environment = options.job.inherited_environment;
  for (const char* name : {"OMPI_MCA_plm_rsh_agent", "I_MPI_HYDRA_BOOTSTRAP_EXEC"}) {
    if (environment.contains(name) && environment.at(name).ends_with("/kubexec.sh")) {
      transport.remote_exec = {environment.at(name)};
    }
  }
  return transport;
}

launcher::Environment rank_environment(const Options& options) {
  launcher::Environment environment = options.job.environment;
  if (options.job.mpi.tcp) environment["NCCL_IB_DISABLE"] = "1";
  for (const auto& [variable, value] : options.tuning) {
    // As in Horovod, a feature that is turned off gets no variables.
    if (variable.starts_with("AUTOTUNE") && tuned(options, "AUTOTUNE") != "1") continue;
    if (variable == "TIMELINE_MARK_CYCLES" && !options.tuning.contains("TIMELINE")) continue;
    // --env is a flag too, so it wins over the file.
    const std::string name = "HOROVOD_" + variable;
    if (!value.from_config_file || !environment.contains(name)) environment[name] = value.text;
  }
  return environment;
}

std::optional<std::vector<int>> shown_ranks(const Options& options,
                                            const std::optional<elastic::Options>& elastic) {
  const auto& [text, ranks] = options.shown_ranks;
  const std::optional<int> size = elastic ? elastic->max_size : options.job.num_proc;
  if (!size || !ranks || ranks->empty()) return ranks;
  // An elastic job may never reach its size, so only a choice that cannot match is an error there.
  const auto [lowest, highest] = std::ranges::minmax(*ranks);
  if ((elastic ? lowest : highest) < *size) return ranks;
  throw InputError(sformat("--show-ranks: {} names {} the ranks, which are 0 to {}",
                           in_quotes(text), lowest >= *size ? "none of" : "more than", *size - 1));
}

std::vector<std::string> unused_key_warning(const std::optional<RendezvousConfig>& config) {
  if (!config || config->unused_keys.empty()) return {};
  return {sformat("in --rdzv-conf, {} {} no effect: hvdrun's nodes meet without torchrun's store",
                  in_words(config->unused_keys, "and"),
                  config->unused_keys.size() == 1 ? "has" : "have")};
}

}  // namespace

JobRequest make_job_request(const Options& given) {
  const Options options = with_torchrun_defaults(given);
  auto [join, host_count, warnings] = choose_join(options);
  const ChosenHosts chosen = join ? hosts_of_copy(options, *join) : choose_hosts(options);
  std::ranges::copy(chosen.list.warnings, std::back_inserter(warnings));
  std::ranges::copy(unused_key_warning(given.join.config), std::back_inserter(warnings));
  if (host_count && options.min_size) {
    if (host_count->most > 1) {
      throw InputError(
          "give --nnodes or --min-np, not both\n  With --nnodes the job changes its size by "
          "restarting. --min-np is for programs that use hvd.elastic.");
    }
    host_count.reset();
  }
  auto elastic = elastic_options(options, chosen.list);
  const bool has_script = elastic && !elastic->script.empty();
  // With --nnodes, the job restarts when the script's hosts change, which works for any program.
  const auto discovery = host_count ? std::exchange(elastic, std::nullopt) : std::nullopt;
  const LogLevel default_level = options.job.verbose ? LogLevel::kInfo : LogLevel::kWarning;

  JobRequest request{
      .job = options.job,
      .log_level = parse_log_level(tuned(options, "LOG_LEVEL")).value_or(default_level),
      .log_with_time = tuned(options, "LOG_HIDE_TIME") == "0",
      .warnings = std::move(warnings)};
  launcher::JobSpec& job = request.job;
  if (!has_script) job.hosts = chosen.list.hosts;
  job.hosts_source = has_script ? "the discovery script" : chosen.list.source;
  job.elastic = elastic;
  job.restarts.discovery = discovery;
  job.host_count = host_count;
  if (join && join->max_copies > 1) job.join = std::move(join);
  // When several copies of hvdrun join, their leader listens on the master port itself.
  if (job.join) job.torchrun.master_port.reset();
  // A script may name hosts outside the allocation, which srun cannot reach.
  job.transport = transport_options(options, has_script ? ChosenHosts{} : chosen);
  job.start_timeout = options.start_timeout == Duration()
                          ? options.job.start_timeout + job.transport.wait_for_hosts
                          : options.start_timeout;
  job.environment = rank_environment(options);
  job.stall = stall_limits(job);
  job.output.ranks = shown_ranks(options, elastic);
  if (elastic) job.controller = launcher::Controller::kGloo;
  if (elastic && options.job.controller == launcher::Controller::kMpi) {
    request.warnings.emplace_back("an elastic job always uses Gloo, since MPI survives no loss");
  }
  fit_to_batch_job(options, job);
  launcher::fit_to_sync(job);
  return request;
}

}  // namespace hvdrun::cli
