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
  /// Whether the job requested its GPUs per node. Its steps inherit such a request.
  bool asks_by_node = false;
  /// The other generic resources that the job requested per node, as --gres takes them.
  std::vector<std::string> other_gres;
  /// The number of tasks per node that Slurm assumes when a job specifies sockets, cores or
  /// threads, as with --hint=nomultithread, but no number of tasks. 0 if the job specifies none of
  /// those three.
  int implied_tasks_per_node = 0;

  std::string state;
  bool preempted = false;
  bool timed_out = false;
  int restarts = 0;
};

/// Reads the output of `scontrol --details show job`. The result is by job id.
std::map<std::string, SlurmRecord> parse_slurm_records(std::string_view text);

/// Runs `scontrol --details show job`, which times out by itself if the controller does not answer.
/// Throws Error.
SlurmRecord query_slurm_record(const std::string& job_id);

}  // namespace hvdrun::discovery
