#pragma once

#include <string>
#include <vector>

#include "launcher/hosts/layout.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::launcher {

/// A process to start: a rank, or a helper such as mpirun.
struct SpawnTask {
  int host = 0;  ///< An index into Layout::hosts.
  protocol::Spawn spawn;
};

struct Attempt {
  std::string job_id;
  int restarts = 0;  ///< How many attempts came before.
};

/// One task per rank, in order, each with its command, variables and CPUs. No I/O.
std::vector<SpawnTask> rank_tasks(const JobSpec& spec, const Layout& layout,
                                  const Attempt& attempt);

/// The Spawn for a worker of an elastic job. `host.ranks` must be the host's slot count. The worker
/// gets none of torchrun's and JAX's variables, which describe a job of fixed size. Even LOCAL_RANK
/// alone would make accelerate call torch.distributed.init_process_group().
protocol::Spawn elastic_spawn(const JobSpec& spec, const JobHost& host,
                              const discovery::Placement& place, const Attempt& attempt,
                              int worker);

}  // namespace hvdrun::launcher
