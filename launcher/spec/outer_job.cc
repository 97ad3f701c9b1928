#include "launcher/spec/outer_job.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/format.h"
#include "base/process_stat.h"
#include "base/text.h"
#include "contract/variables.h"

namespace hvdrun::launcher {
namespace {

using protocol::Environment;

/// torchrun sets TORCHELASTIC_USE_AGENT_STORE in its workers. hvdrun only ever sets it to "False".
bool is_torchrun_worker(const Environment& variables) {
  const auto found = variables.find("TORCHELASTIC_USE_AGENT_STORE");
  return found != variables.end() &&
         (found->second != "False" || !variables.contains(contract::kJobIdVariable));
}

/// Returns 0 if the process is gone or has no parent.
int64_t parent_of(int64_t pid) {
  const std::vector<std::string> fields = process_stat_fields(pid);
  return fields.size() > 1 ? parse_integer(fields[1]).value_or(0) : 0;
}

/// The variables that torchrun was started with: those of the nearest ancestor that is not one of
/// its workers. Empty if they cannot be read.
Environment variables_before_torchrun() {
  for (int64_t pid = ::getppid(); pid > 0; pid = parent_of(pid)) {
    Environment variables =
        protocol::parse_environment(read_file(sformat("/proc/{}/environ", pid)).value_or(""));
    if (!is_torchrun_worker(variables)) return variables;
  }
  return {};
}

Environment torchrun_defaults(const Environment& inherited) {
  if (!is_torchrun_worker(inherited)) return {};
  Environment defaults{{"TORCH_NCCL_ASYNC_ERROR_HANDLING", "1"}};
  const auto workers = inherited.find("LOCAL_WORLD_SIZE");
  if (workers != inherited.end() && workers->second != "1") defaults["OMP_NUM_THREADS"] = "1";
  const Environment before = variables_before_torchrun();
  std::erase_if(defaults, [&](const auto& entry) {
    const auto now = inherited.find(entry.first);
    return before.contains(entry.first) || now == inherited.end() || now->second != entry.second;
  });
  return defaults;
}

}  // namespace

Environment outer_defaults(const Environment& inherited) {
  Environment defaults = protocol::recorded_defaults(inherited);
  defaults.merge(torchrun_defaults(inherited));
  return defaults;
}

}  // namespace hvdrun::launcher
