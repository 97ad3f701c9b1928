#include "cli/options/stall_limits.h"

#include "base/setting.h"
#include "contract/variables.h"
#include "launcher/spec/agent_setup.h"

namespace hvdrun::cli {

launcher::StallLimits stall_limits(const launcher::JobSpec& job) {
  launcher::Environment variables = launcher::requested_variables(job);
  variables.insert(job.inherited_environment.begin(), job.inherited_environment.end());
  const auto read_limit = [&](const char* name, std::optional<Duration>& limit) {
    if (variables[name].empty()) return;
    limit = read_duration(name, variables[name]);
    if (limit == Duration()) limit.reset();
  };

  launcher::StallLimits limits;
  read_limit("HOROVOD_STALL_CHECK_TIME_SECONDS", limits.warning);
  read_limit(contract::kStallLimitVariable, limits.shutdown);
  limits.ends_deadlocks = limits.shutdown || variables[contract::kStallLimitVariable].empty();
  const std::string& disabled = variables[contract::kNoStallCheckVariable];
  limits.enabled = disabled.empty() || !read_switch(contract::kNoStallCheckVariable, disabled);
  return limits;
}

}  // namespace hvdrun::cli
