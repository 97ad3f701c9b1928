#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace hvdrun::discovery {

/// What Slurm's controller knows of a job, or of one component of a heterogeneous job. A job's
/// variables do not say how many GPUs it has on each node, nor why it is being stopped.
struct SlurmRecord {
  /// The GPUs allocated on each node. Nodes without any are left out.
  std::map<std::string, int> gpus;
  /// The job asked for a number of GPUs on each node, which its steps inherit.
  bool asks_by_node = false;
  /// The other generic resources that it asked for on each node, as --gres takes them.
  std::vector<std::string> other_gres;
  /// The tasks on each node that Slurm makes up if a job names sockets, cores or threads, as with
  /// --hint=nomultithread, but no number of tasks. 0 if it names none of them.
  int implied_tasks_per_node = 0;

  std::string state;
  bool preempted = false;
  bool timed_out = false;
  int restarts = 0;
};

/// Reads the output of `scontrol --details show job`. The result is by job id.
std::map<std::string, SlurmRecord> parse_slurm_records(std::string_view text);

/// Runs that command, which ends by itself if the controller does not answer. Throws Error.
SlurmRecord query_slurm_record(const std::string& job_id);

}  // namespace hvdrun::discovery
