#include "discovery/schedulers/pbs.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "base/text.h"
#include "base/text_file.h"
#include "base/typed_text.h"
#include "discovery/hostfile/host_name.h"
#include "discovery/schedulers/scheduler_counts.h"
#include "discovery/schedulers/scheduler_program.h"

namespace hvdrun::discovery {
namespace {

constexpr size_t kLargestFile = size_t{16} << 20;

/// Where PBS is installed: PBS_EXEC of the environment, or else of pbs.conf. Empty if unknown.
std::string pbs_exec(const Environment& environment) {
  if (first_set(environment, {"PBS_EXEC"})) return value_of(environment, "PBS_EXEC");
  const std::string named = value_of(environment, "PBS_CONF_FILE");
  const auto text = read_file(named.empty() ? "/etc/pbs.conf" : named, kLargestFile);
  constexpr std::string_view kKey = "PBS_EXEC=";
  std::string folder;
  for (const std::string& line : split_copy(text.value_or(""), "\n")) {
    if (line.starts_with(kKey)) folder = trim(std::string_view(line).substr(kKey.size()));
  }
  return folder;
}

std::vector<std::string> pbs_task_starter(const Environment& environment) {
  // The task manager serves only callers that have the job's cookie.
  if (!first_set(environment, {"PBS_JOBCOOKIE"})) return {};
  // OpenPBS has a pbsdsh too, but that one cannot be given a host's name.
  if (value_of(environment, "PBS_VERSION").starts_with("TORQUE")) {
    return find_scheduler_program(environment, "pbsdsh", {"/usr/local/bin", "/usr/bin"});
  }
  const std::string installed = pbs_exec(environment);
  return find_scheduler_program(environment, "pbs_tmrsh",
                                {installed.empty() ? "" : installed + "/bin"});
}

/// NCPUS is the most CPUs that PBS gives to one process, that is, to one line of the node file.
void share_cpus(const Environment& environment, Allocation& allocation) {
  const auto cpus = typed_integer(value_of(environment, "NCPUS"));
  if (!cpus || *cpus < 1 || *cpus > kMaxSlots) return;
  for (const Host& host : allocation.list.hosts) {
    allocation.shares[host.name].cpus =
        static_cast<int>(std::min<int64_t>(*cpus * host.slots.value_or(1), kMaxSlots));
  }
}

/// Reads Torque's PBS_GPUFILE, which has a line such as "node1-gpu2" for each GPU of the job.
/// Returns whether it names any.
bool share_gpus(const Environment& environment, Allocation& allocation) {
  const std::string path = value_of(environment, "PBS_GPUFILE");
  // Torque sets the variable in every job, but writes the file only for a job with GPUs.
  if (path.empty() || ::access(path.c_str(), F_OK) != 0) return false;
  const std::string text =
      decode_text_file(read_input_file(path, "PBS_GPUFILE", kLargestFile), path);
  const std::vector<Host>& hosts = allocation.list.hosts;
  bool names_any = false;
  int number = 0;
  for (const std::string& raw : split_at(text, '\n')) {
    ++number;
    const std::string line(trim(raw));
    if (line.empty()) continue;
    const size_t dash = line.rfind("-gpu");
    const auto host = std::ranges::find_if(
        hosts, [&](const Host& each) { return same_host_name(each.name, line.substr(0, dash)); });
    if (dash == std::string::npos || !is_digits(line.substr(dash + 4)) || host == hosts.end()) {
      throw InputError(
          sformat("{}:{}: {} is not a GPU of one of the job's hosts, as in {}-gpu0\n  The file is "
                  "named by PBS_GPUFILE.",
                  path, number, in_quotes(line), hosts[0].name));
    }
    allocation.shares[host->name].gpus.push_back(line.substr(dash + 1));
    names_any = true;
  }
  return names_any;
}

}  // namespace

std::optional<Allocation> pbs_allocation(const Environment& environment) {
  if (!first_set(environment, {"PBS_NODEFILE"})) return std::nullopt;
  Allocation allocation{Scheduler::kPbs, hostfile_in(environment, "PBS_NODEFILE"),
                        pbs_task_starter(environment)};
  share_cpus(environment, allocation);
  const bool names_gpus = share_gpus(environment, allocation);
  settle_slots(allocation.list, names_gpus || has_own_gpus(environment));
  for (Host& host : allocation.list.hosts) {
    // The GPU file lists all of the job's GPUs, so any GPUs on an unlisted host are another job's.
    if (names_gpus && !host.slots && allocation.shares[host.name].gpus.empty()) {
      host.slots = host.slots_without_gpus;
    }
  }
  return allocation;
}

}  // namespace hvdrun::discovery
