#include "discovery/schedulers/slurm.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "discovery/schedulers/slurm_record.h"
#include "discovery/schedulers/slurm_step.h"
#include "discovery/schedulers/slurm_task.h"

namespace hvdrun::discovery {
namespace {

constexpr char kSource[] = "the Slurm allocation";

/// A whole job, or one component of a heterogeneous job.
struct Component {
  std::optional<int> het_group;
  /// Its variables, under the names that they have in a job of one component.
  Environment variables;
};

std::vector<Component> components_of(const Environment& environment) {
  std::vector<Component> components;
  bool has_own_job = value_of(environment, "SLURM_JOB_ID").empty();
  const int64_t size = parse_integer(value_of(environment, "SLURM_HET_SIZE")).value_or(0);
  for (int group = 0; group < std::min<int64_t>(size, kMaxHosts); ++group) {
    const std::string suffix = sformat("_HET_GROUP_{}", group);
    Environment variables;
    for (const auto& [name, value] : environment) {
      if (name.ends_with(suffix)) variables[name.substr(0, name.size() - suffix.size())] = value;
    }
    has_own_job |= value_of(variables, "SLURM_JOB_ID") == value_of(environment, "SLURM_JOB_ID");
    components.push_back({group, std::move(variables)});
  }
  // A job that was submitted from a heterogeneous one inherits its variables.
  if (components.empty() || !has_own_job) return {{std::nullopt, environment}};
  return components;
}

std::vector<Host> nodes_of(const Component& component) {
  const std::string name = first_set(component.variables, {"SLURM_JOB_NODELIST", "SLURM_NODELIST"})
                               .value_or("SLURM_JOB_NODELIST");
  return parse_host_list(value_of(component.variables, name), name).hosts;
}

/// "2(x3),1" is 2, 2, 2, 1.
std::vector<int> task_counts(const Environment& environment, const std::string& variable,
                             size_t nodes) {
  const std::string text = value_of(environment, variable);
  std::vector<int> counts;
  for (const std::string_view piece : split(text, ",")) {
    const auto fields = split(piece, "(x)");
    const auto count = typed_integer(fields.empty() ? "" : fields[0]);
    const auto repeats = fields.size() == 2 ? typed_integer(fields[1]) : 1;
    if (!count || *count < 0 || *count > kMaxSlots || !repeats || *repeats < 1 ||
        *repeats > kMaxHosts || fields.size() > 2 || counts.size() >= nodes) {
      throw InputError(
          sformat("{}={} is not a count for each of {} nodes", variable, in_quotes(text), nodes));
    }
    counts.insert(counts.end(), *repeats, static_cast<int>(*count));
  }
  if (!counts.empty() && counts.size() != nodes) {
    throw InputError(sformat("{}={} has {} counts for {} nodes", variable, in_quotes(text),
                             counts.size(), nodes));
  }
  return counts;
}

bool asks_for_gpus_by_task(const Environment& variables) {
  return first_set(variables, {"SLURM_GPUS_PER_TASK"}) ||
         contains(value_of(variables, "SLURM_TRES_PER_TASK"), "gpu");
}

int gpus_on(const std::map<std::string, int>& gpus, const std::string& node) {
  return gpus.contains(node) ? gpus.at(node) : 0;
}

/// Slurm spreads tasks by CPUs, so `-N2 -n8 --gpus=8` can put 7 tasks on a node with 4 GPUs. If the
/// job has a GPU for every task, the excess tasks move to the nodes with spare GPUs.
void set_slots(std::vector<Host>& hosts, const std::vector<int>& tasks,
               const std::map<std::string, int>& gpus) {
  int64_t lacking = 0;
  int64_t spare = 0;
  for (size_t i = 0; i < tasks.size(); ++i) {
    hosts[i].slots = tasks[i];
    // A heterogeneous job's component without GPUs keeps its tasks.
    if (!gpus.contains(hosts[i].name)) continue;
    const int surplus = gpus_on(gpus, hosts[i].name) - tasks[i];
    (surplus < 0 ? lacking : spare) += std::abs(surplus);
  }
  if (lacking > spare) return;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const int here = gpus_on(gpus, hosts[i].name);
    if (here == 0) continue;
    const auto taken = static_cast<int>(std::clamp<int64_t>(here - tasks[i], 0, lacking));
    hosts[i].slots = std::min(tasks[i], here) + taken;
    lacking -= taken;
  }
}

bool asks_for_tasks(const Environment& variables, const std::optional<SlurmRecord>& record,
                    size_t nodes) {
  if (first_set(variables, {"SLURM_NTASKS_PER_NODE", "SLURM_NTASKS_PER_GPU"})) return true;
  const auto variable = first_set(variables, {"SLURM_NTASKS", "SLURM_NPROCS"});
  if (!variable || !record || asks_for_gpus_by_task(variables)) return variable.has_value();
  return value_of(variables, *variable) != std::to_string(nodes * record->implied_tasks_per_node);
}

/// If the job gave no task count, Slurm reports one task for each CPU. GPUs are a better guide.
void choose_slots(std::vector<Host>& hosts, const Environment& variables,
                  const std::optional<SlurmRecord>& record) {
  const auto gpus = record ? record->gpus : std::map<std::string, int>();
  const bool has_gpus = record ? !gpus.empty()
                               : first_set(variables, {"SLURM_GPUS", "SLURM_GPUS_ON_NODE",
                                                       "SLURM_GPUS_PER_NODE", "SLURM_JOB_GPUS"})
                                     .has_value();
  if (!has_gpus || asks_for_tasks(variables, record, hosts.size())) {
    return set_slots(hosts, task_counts(variables, "SLURM_TASKS_PER_NODE", hosts.size()), gpus);
  }
  for (Host& host : hosts) host.slots_without_gpus = std::max(gpus_on(gpus, host.name), 1);
}

/// A step inherits the job's request for GPUs. A request per task or for the whole job would give
/// our single task on each node too few GPUs, and --exclusive alone would give it none. So the step
/// must ask for the node's GPU count explicitly.
std::vector<SlurmNodeGroup> group_nodes(const std::vector<Host>& hosts, const Component& component,
                                        const std::optional<SlurmRecord>& record) {
  const bool inherits = !record || record->asks_by_node;
  std::map<int, SlurmNodeGroup> by_gpus;
  for (const Host& host : hosts) {
    by_gpus[inherits ? 0 : gpus_on(record->gpus, host.name)].nodes.push_back(host.name);
  }
  std::vector<SlurmNodeGroup> groups;
  std::vector<std::string> with_fewer;
  for (auto& [gpus, group] : by_gpus) {
    std::vector<std::string>& flags = group.srun_flags;
    if (component.het_group) flags.push_back(sformat("--het-group={}", *component.het_group));
    if (record && gpus > 0) {
      flags.push_back(sformat("--gpus-per-node={}", gpus));
      // A step that names one generic resource inherits none.
      if (!record->other_gres.empty()) flags.push_back("--gres=" + join(record->other_gres, ","));
      // Slurm 22.05 rejects a step if a node has too few GPUs, even a node outside the step.
      if (!with_fewer.empty()) flags.push_back("--exclude=" + join(with_fewer, ","));
    }
    with_fewer.insert(with_fewer.end(), group.nodes.begin(), group.nodes.end());
    groups.push_back(std::move(group));
  }
  return groups;
}

/// Returns the component's record, if the controller gave it.
std::optional<SlurmRecord> add_component(Allocation& allocation, const Component& component) {
  const Environment& variables = component.variables;
  std::vector<Host> hosts = nodes_of(component);
  std::optional<SlurmRecord> record;
  try {
    record = query_slurm_record(value_of(variables, "SLURM_JOB_ID"));
    allocation.slurm.controller_answered = true;
  } catch (const Error& error) {
    if (asks_for_gpus_by_task(variables) ||
        first_set(variables, {"SLURM_GPUS", "SLURM_GPUS_PER_SOCKET", "SLURM_NTASKS_PER_GPU"})) {
      allocation.slurm.obstacle = sformat("cannot learn which GPUs the job has: {}", error.what());
    }
  }
  choose_slots(hosts, variables, record);
  for (SlurmNodeGroup& group : group_nodes(hosts, component, record)) {
    allocation.slurm.groups.push_back(std::move(group));
  }
  allocation.list.hosts.insert(allocation.list.hosts.end(), hosts.begin(), hosts.end());
  return record;
}

/// A step would run outside the container, without its programs and files.
bool in_container(const Environment& environment) {
  return first_set(environment, {"APPTAINER_CONTAINER", "SINGULARITY_CONTAINER", "ENROOT_PID",
                                 "SHIFTER_RUNTIME", "CH_RUNNING", "SLURM_CONTAINER", "container"})
      .has_value();
}

Allocation whole_job(const Environment& environment, std::map<std::string, int>& gpus) {
  Allocation allocation{.scheduler = Scheduler::kSlurm, .list = {.source = kSource}};
  for (const Component& component : components_of(environment)) {
    if (auto record = add_component(allocation, component)) gpus.merge(record->gpus);
  }
  return allocation;
}

/// Several tasks on a node each see a share of its GPUs and CPUs, so the ranks need a step of their
/// own. That step takes all of the job's GPUs on its nodes.
void require_own_step(const Environment& environment, const SlurmStep& step, const Allocation& job,
                      const std::map<std::string, int>& gpus) {
  std::string obstacle;
  const auto own = gpus.find(value_of(environment, "SLURMD_NODENAME"));
  if (!job.slurm.controller_answered || in_container(environment)) {
    obstacle = "they cannot start a step of their own from here";
  } else if (own != gpus.end() && step.gpus < own->second) {
    obstacle = "their step has only some of the job's GPUs";
  } else {
    return;
  }
  throw InputError(sformat(
      "srun has started {} copies of hvdrun on {}, and {}\n  Give srun --ntasks-per-node=1 and "
      "the node's GPUs, as with --gpus-per-node. hvdrun starts the ranks itself.",
      step.tasks, count_of(step.nodes.hosts.size(), "node"), obstacle));
}

Allocation step_only(const Environment& environment, const SlurmStep& step) {
  std::vector<Host> hosts = step.nodes.hosts;
  if (step.tasks == 1) {
    // The only task represents the whole node, and receives Slurm's signals directly.
    hosts.front().slots_without_gpus = std::max(step.gpus, 1);
    return {.scheduler = Scheduler::kSlurm,
            .list = {.hosts = hosts, .source = kSource},
            .slurm = {.own_node = hosts.front().name}};
  }
  std::map<std::string, int> gpus;
  // srun has overwritten the job's counts with the step's, which may cover fewer nodes.
  Environment of_job = environment;
  of_job.erase("SLURM_TASKS_PER_NODE");
  Allocation allocation = whole_job(of_job, gpus);
  if (!step.interactive) require_own_step(environment, step, allocation, gpus);
  set_slots(hosts, task_counts(environment, "SLURM_STEP_TASKS_PER_NODE", hosts.size()), gpus);
  allocation.list.hosts = std::move(hosts);
  return allocation;
}

}  // namespace

std::optional<Allocation> slurm_node_names(const Environment& environment) {
  if (inside_a_rank(environment) || !first_set(environment, {"SLURM_JOB_NODELIST", "SLURM_NODELIST",
                                                             "SLURM_JOB_NODELIST_HET_GROUP_0"})) {
    return std::nullopt;
  }
  Allocation allocation{.scheduler = Scheduler::kSlurm, .list = {.source = kSource}};
  for (const Component& component : components_of(environment)) {
    std::ranges::move(nodes_of(component), std::back_inserter(allocation.list.hosts));
  }
  return allocation;
}

Allocation slurm_allocation(const Environment& environment) {
  const std::optional<SlurmStep> step = own_slurm_step(environment);
  std::map<std::string, int> gpus;
  Allocation allocation = step ? step_only(environment, *step) : whole_job(environment, gpus);

  SlurmNodes& slurm = allocation.slurm;
  const std::vector<Host>& hosts = allocation.list.hosts;
  if (hosts.size() > 1 || hosts.front().name != value_of(environment, "SLURMD_NODENAME")) {
    return allocation;
  }
  // Even a single node gets a step, since only steps get Slurm's warning signals and grace time.
  // The exception is when a step would lose this process's container, CPU binding or priority.
  const bool gets_step = slurm.controller_answered && !in_container(environment) &&
                         (step || SlurmTask(environment).runs_like_this_process());
  if (!gets_step) slurm.groups.clear();
  if (!gets_step || !step) slurm.own_node = hosts.front().name;
  return allocation;
}

std::string why_slurm_stops(const Environment& environment) try {
  const SlurmRecord record = query_slurm_record(value_of(environment, "SLURM_JOB_ID"));
  const int64_t restarts = parse_integer(value_of(environment, "SLURM_RESTART_COUNT")).value_or(0);
  if (record.preempted) return "Slurm pre-empted the job";
  if (record.restarts > restarts) return "Slurm requeued the job";
  if (record.timed_out) return "the job reached its time limit in Slurm";
  return record.state == "RUNNING" ? "" : "the job was cancelled in Slurm";
} catch (const Error&) {
  return "";
}

}  // namespace hvdrun::discovery
