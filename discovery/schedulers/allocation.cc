#include "discovery/schedulers/allocation.h"

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"

namespace hvdrun::discovery {
namespace {

std::string value_of(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : std::string(trim(found->second));
}

/// The first of the variables that has a value.
std::optional<std::string> first_set(const Environment& environment,
                                     std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (!value_of(environment, name).empty()) return name;
  }
  return std::nullopt;
}

HostList hostfile_in(const Environment& environment, const std::string& variable) try {
  return read_hostfile(value_of(environment, variable));
} catch (const InputError& error) {
  throw InputError(sformat("{}\n  The file is named by {}; -H or --hostfile overrides it.",
                           error.what(), variable));
}

/// "2(x3),1" is 2, 2, 2, 1.
std::vector<int64_t> slurm_counts(std::string_view text, size_t hosts) {
  std::vector<int64_t> counts;
  for (const std::string_view piece : split(text, ",")) {
    const auto fields = split(piece, "(x)");
    const auto count = typed_integer(fields.empty() ? "" : fields[0]);
    const auto repeats = fields.size() == 2 ? typed_integer(fields[1]) : 1;
    if (!count || !repeats || *repeats < 1 || *repeats > kMaxHosts || fields.size() > 2 ||
        counts.size() >= hosts) {
      throw InputError(sformat("SLURM_TASKS_PER_NODE={} is not a count for each of {} nodes",
                               in_quotes(text), hosts));
    }
    counts.insert(counts.end(), *repeats, *count);
  }
  if (counts.size() != hosts) {
    throw InputError(sformat("SLURM_TASKS_PER_NODE={} has {} counts for {} nodes", in_quotes(text),
                             counts.size(), hosts));
  }
  return counts;
}

HostList slurm_hosts(const Environment& environment, const std::string& variable) {
  HostList list = parse_host_list(value_of(environment, variable), variable);
  list.source = "the Slurm allocation";
  // Where no number of tasks was asked for, Slurm reports one for each CPU. GPUs are a better
  // guide.
  const bool asked = first_set(environment, {"SLURM_NTASKS", "SLURM_NPROCS",
                                             "SLURM_NTASKS_PER_NODE", "SLURM_NTASKS_PER_GPU"})
                         .has_value();
  const bool has_gpus = first_set(environment, {"SLURM_GPUS", "SLURM_GPUS_ON_NODE",
                                                "SLURM_GPUS_PER_NODE", "SLURM_JOB_GPUS"})
                            .has_value();
  const std::string tasks = value_of(environment, "SLURM_TASKS_PER_NODE");
  if (tasks.empty() || (has_gpus && !asked)) return list;

  const std::vector<int64_t> counts = slurm_counts(tasks, list.hosts.size());
  HostListBuilder builder(list.source);
  for (size_t i = 0; i < counts.size(); ++i) {
    builder.add(sformat("{} slots={}", list.hosts[i].name, counts[i]), "SLURM_TASKS_PER_NODE");
  }
  return std::move(builder).finish();
}

HostList lsf_hosts(const Environment& environment) {
  const std::string pairs = value_of(environment, "LSB_MCPU_HOSTS");
  if (pairs.empty()) return hostfile_in(environment, "LSB_DJOB_HOSTFILE");
  const std::vector<std::string_view> words = split(pairs);
  if (words.size() % 2 != 0) {
    throw InputError(
        sformat("LSB_MCPU_HOSTS={} is not pairs of a host and a count", in_quotes(pairs)));
  }
  HostListBuilder builder("the LSF allocation");
  for (size_t i = 0; i < words.size(); i += 2) {
    builder.add(sformat("{} slots={}", words[i], words[i + 1]), "LSB_MCPU_HOSTS");
  }
  return std::move(builder).finish();
}

/// In a file with a line for each slot, a host on one line has one slot, whatever its GPUs.
HostList line_per_slot(HostList list) {
  for (Host& host : list.hosts) host.slots = host.slots.value_or(1);
  return list;
}

}  // namespace

std::optional<Allocation> find_allocation(const Environment& environment) {
  if (const auto variable = first_set(environment, {"OMPI_MCA_orte_default_hostfile",
                                                    "I_MPI_HYDRA_HOST_FILE", "HYDRA_HOST_FILE"})) {
    return Allocation{Scheduler::kMpiJob, hostfile_in(environment, *variable)};
  }
  // Slurm also sets PBS's variables where its compatibility plug-in is on, so it comes first.
  if (const auto variable = first_set(environment, {"SLURM_JOB_NODELIST", "SLURM_NODELIST"})) {
    return Allocation{Scheduler::kSlurm, slurm_hosts(environment, *variable)};
  }
  if (first_set(environment, {"LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE"})) {
    HostList list = line_per_slot(lsf_hosts(environment));
    // Under IBM's Cluster System Management the first host only runs the batch script.
    if (first_set(environment, {"CSM_ALLOCATION_ID"}) && list.hosts.size() > 1) {
      list.hosts.erase(list.hosts.begin());
    }
    return Allocation{Scheduler::kLsf, std::move(list)};
  }
  if (first_set(environment, {"PBS_NODEFILE"})) {
    return Allocation{Scheduler::kPbs, line_per_slot(hostfile_in(environment, "PBS_NODEFILE"))};
  }
  if (first_set(environment, {"PE_HOSTFILE"})) {
    return Allocation{Scheduler::kGridEngine, hostfile_in(environment, "PE_HOSTFILE")};
  }
  return std::nullopt;
}

bool is_mpijob_launcher(const Environment& environment) {
  return value_of(environment, "K_MPI_JOB_ROLE") == "launcher" ||
         value_of(environment, "OMPI_MCA_plm_rsh_agent").ends_with("kubexec.sh");
}

}  // namespace hvdrun::discovery
