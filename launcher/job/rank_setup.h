#pragma once

#include <string>
#include <vector>

#include "launcher/hosts/layout.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::launcher {

/// A process to start: a rank, or a helper such as mpirun.
struct Task {
  int host = 0;  ///< An index into Layout::hosts.
  protocol::Spawn spawn;
};

struct Attempt {
  std::string job_id;
  int restarts = 0;  ///< How many attempts came before.
};

/// One task per rank, in order, each with its command, variables and CPUs. No I/O.
std::vector<Task> rank_tasks(const JobSpec& spec, const Layout& layout, const Attempt& attempt);

/// A worker of an elastic job, on a host whose `ranks` are its slots. It gets none of the variables
/// of torchrun and JAX, which describe a job that stays as it is. Even LOCAL_RANK alone
/// would make accelerate call torch.distributed.init_process_group().
protocol::Spawn elastic_spawn(const JobSpec& spec, const JobHost& host,
                              const discovery::Placement& place, const Attempt& attempt,
                              int worker);

}  // namespace hvdrun::launcher
