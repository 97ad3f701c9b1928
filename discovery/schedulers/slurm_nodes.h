#pragma once

#include <string>
#include <vector>

namespace hvdrun::discovery {

/// Nodes of a Slurm allocation that one job step can serve.
struct SlurmNodeGroup {
  std::vector<std::string> nodes;
  /// The flags that make srun give a node's single task all of the job's GPUs on that node.
  std::vector<std::string> srun_flags;
};

/// How to start processes on the nodes of a Slurm allocation.
struct SlurmNodes {
  /// Empty if hvdrun should not start a job step.
  std::vector<SlurmNodeGroup> groups;
  /// The node's name if the allocation is a single node on which this process runs and sees all of
  /// the job's GPUs. Otherwise empty.
  std::string own_node;
  /// Whether Slurm's controller answered. If so, a job step is used even where SSH or a child
  /// process would work.
  bool controller_answered = false;
  /// Why a job step would not get the right GPUs. Empty if there is no such problem.
  std::string obstacle;
};

}  // namespace hvdrun::discovery
