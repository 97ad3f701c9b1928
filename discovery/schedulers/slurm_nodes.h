#pragma once

#include <string>
#include <vector>

namespace hvdrun::discovery {

/// Nodes of a Slurm allocation that one job step can serve.
struct SlurmNodeGroup {
  std::vector<std::string> nodes;
  /// The flags that make srun give one task all of the job's GPUs on each of them.
  std::vector<std::string> srun_flags;
};

/// How to start processes on the nodes of a Slurm allocation.
struct SlurmNodes {
  /// Empty if no step is to be made.
  std::vector<SlurmNodeGroup> groups;
  /// Set if the allocation is one node, on which this process runs and sees all of the job's GPUs.
  std::string own_node;
  /// Slurm's controller answered, so a step can be made even where SSH or a child would do.
  bool controller_answered = false;
  /// Set if a step would not get the right GPUs. It says why.
  std::string obstacle;
};

}  // namespace hvdrun::discovery
