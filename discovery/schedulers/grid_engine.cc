#include "discovery/schedulers/grid_engine.h"

#include <unistd.h>

#include "base/format.h"
#include "discovery/schedulers/scheduler_counts.h"
#include "discovery/schedulers/scheduler_program.h"

namespace hvdrun::discovery {
namespace {

std::vector<std::string> qrsh_command(const Environment& environment) {
  // `qrsh -inherit` reads the job from this variable.
  if (!first_set(environment, {"JOB_ID"})) return {};
  return find_scheduler_program(
      environment, "qrsh",
      {value_of(environment, "SGE_BINARY_PATH"),
       sformat("{}/bin/{}", value_of(environment, "SGE_ROOT"), value_of(environment, "ARC"))});
}

}  // namespace

std::optional<Allocation> grid_engine_allocation(const Environment& environment) {
  if (!first_set(environment, {"PE_HOSTFILE"})) {
    // A job without a parallel environment has one host. Its spool folder exists until it ends.
    if (::access(value_of(environment, "SGE_JOB_SPOOL_DIR").c_str(), F_OK) != 0) return {};
    return Allocation{Scheduler::kGridEngine,
                      {.hosts = {{.name = "localhost"}}, .source = "the Grid Engine job"}};
  }
  Allocation allocation{Scheduler::kGridEngine, hostfile_in(environment, "PE_HOSTFILE"),
                        qrsh_command(environment)};
  settle_slots(allocation.list, has_own_gpus(environment));
  return allocation;
}

}  // namespace hvdrun::discovery
