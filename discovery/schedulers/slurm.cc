#include "discovery/schedulers/slurm.h"

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"

namespace hvdrun::discovery {
namespace {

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

}  // namespace

std::optional<Allocation> slurm_allocation(const Environment& environment) {
  const auto variable = first_set(environment, {"SLURM_JOB_NODELIST", "SLURM_NODELIST"});
  if (!variable) return std::nullopt;
  return Allocation{Scheduler::kSlurm, slurm_hosts(environment, *variable)};
}

}  // namespace hvdrun::discovery
