#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/shell_words.h"
#include "cli/request.h"
#include "cli/values.h"
#include "discovery/plan/rank_plan.h"
#include "discovery/schedulers/allocation.h"

namespace hvdrun::cli {
namespace {

using launcher::JobSpec;

std::optional<int> size_flag(const Arguments& arguments, const char* flag) {
  const auto text = arguments.value(flag);
  return text ? std::optional(whole_number(*text, flag, 1, discovery::kMaxRanks)) : std::nullopt;
}

void read_sizes(const Arguments& arguments, const JobSpec& job, elastic::Options& options) {
  options.min_size = size_flag(arguments, "--min-np").value_or(job.num_proc.value_or(1));
  options.start_size = job.num_proc.value_or(options.min_size);
  options.max_size = size_flag(arguments, "--max-np").value_or(discovery::kMaxRanks);
  if (options.min_size > options.start_size) {
    throw InputError(sformat("--min-np {} is more than -np {}, the size to start with",
                             options.min_size, options.start_size));
  }
  if (options.max_size < options.start_size) {
    throw InputError(sformat("--max-np {} is less than {} {}", options.max_size,
                             job.num_proc ? "-np" : "--min-np", options.start_size));
  }
}

void read_limits(const Arguments& arguments, const JobSpec& job, elastic::Options& options) {
  const auto inherited = job.inherited_environment.find("HOROVOD_ELASTIC_TIMEOUT");
  if (const auto text = arguments.value("--elastic-timeout")) {
    options.timeout = seconds(*text, "--elastic-timeout", 1);
  } else if (inherited != job.inherited_environment.end() && !inherited->second.empty()) {
    options.timeout = seconds(inherited->second, inherited->first, 1);
  }
  if (const auto text = arguments.value("--discovery-timeout")) {
    options.script_timeout = seconds(*text, "--discovery-timeout", 0.1);
  }
  if (const auto text = arguments.value("--reset-limit")) {
    options.reset_limit = whole_number(*text, "--reset-limit", 0, INT_MAX);
  }
  constexpr char kCooldown[] = "--blacklist-cooldown-range";
  if (const auto ends = arguments.values(kCooldown); !ends.empty()) {
    const int shortest = whole_number(ends[ends.size() - 2], kCooldown, 1, INT_MAX);
    options.shortest_cooldown = std::chrono::seconds(shortest);
    options.longest_cooldown =
        std::chrono::seconds(whole_number(ends.back(), kCooldown, shortest, INT_MAX));
  }
}

/// The operator's script lies beside its hostfile.
std::string mpijob_script(const Arguments& arguments, const JobSpec& job) {
  if (arguments.has("--hosts") || arguments.has("--hostfile") ||
      !discovery::is_mpijob_launcher(job.inherited_environment)) {
    return "";
  }
  const std::string path =
      job.hosts_source.substr(0, job.hosts_source.rfind('/') + 1) + "discover_hosts.sh";
  if (!path.starts_with('/') || ::access(path.c_str(), X_OK) != 0) return "";
  return shell_quote(path);
}

void read_script(const Arguments& arguments, JobSpec& job, elastic::Options& options) {
  const auto given = arguments.value("--host-discovery-script");
  if (given == "") throw InputError("--host-discovery-script needs a command");
  options.script = given.value_or(mpijob_script(arguments, job));
  if (options.script.empty()) return;
  if (arguments.has("--include") || arguments.has("--exclude")) {
    throw InputError(
        "--include and --exclude do not apply to a discovery script\n  Have the script print only "
        "the hosts to use, as with: --host-discovery-script './hosts.sh | grep -v node3'");
  }
  if (const auto text = arguments.value("--slots-per-host")) {
    options.default_slots = whole_number(*text, "--slots-per-host", 1, discovery::kMaxSlots);
  } else if (discovery::is_mpijob_launcher(job.inherited_environment) && !job.hosts.empty()) {
    // Its script prints no counts, and its hostfile has the same for every worker.
    options.default_slots = job.hosts.back().slots;
  }
  job.transport.use_srun = false;  // The script may name hosts outside the allocation.
  job.hosts.clear();
  job.hosts_source = "the discovery script";
}

}  // namespace

void read_elastic_flags(const Arguments& arguments, Request& request) {
  JobSpec& job = request.job;
  elastic::Options options;
  read_limits(arguments, job, options);
  if (!arguments.has("--host-discovery-script") && !arguments.has("--min-np")) {
    size_flag(arguments, "--max-np");
    return;
  }
  read_sizes(arguments, job, options);
  read_script(arguments, job, options);
  if (job.controller == launcher::Controller::kMpi) {
    request.warnings.emplace_back("an elastic job always uses Gloo, since MPI survives no loss");
  }
  job.controller = launcher::Controller::kGloo;
  job.elastic = std::move(options);
}

}  // namespace hvdrun::cli
