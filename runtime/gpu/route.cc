#include "runtime/gpu/route.h"

#include <algorithm>

#include "base/format.h"
#include "base/setting.h"
#include "contract/variables.h"
#include "runtime/gpu/nccl_library.h"
#include "runtime/settings/settings.h"

namespace hvdrun::gpu {
namespace {

using runtime::Members;
using runtime::Roster;

device_probe::RouteMember member_of(const RankSupport& support, int host) {
  const bool lacks_library = support.missing == RankSupport::MissingPart::kLibrary;
  return {
      .preference = support.preference,
      .vendor = nccl::vendor_of(support.kind),
      .host = host,
      .pci_address = support.pci_address,
      .version = lacks_library ? 0 : support.version,
      .library_fault = lacks_library ? support.error : "",
      .kernel_fault = support.missing == RankSupport::MissingPart::kKernels ? support.error : ""};
}

}  // namespace

GpuSettings GpuSettings::from_environment() {
  GpuSettings settings;
  settings.preference = device_probe::read_route_preference(
      runtime::variable(device_probe::kPreferenceVariable).value_or(""));
  if (const auto limit = runtime::duration_variable("HVDRUN_GPU_TIMEOUT")) {
    settings.timeout = *limit > Duration() ? *limit : std::chrono::seconds(kUnbounded);
  }
  // Running ahead makes a failure end the process, which an elastic worker has to survive.
  settings.runs_ahead =
      runtime::switch_variable("HOROVOD_ENABLE_ASYNC_COMPLETION").value_or(false) &&
      !runtime::variable(contract::kWorkerVariable);
  return settings;
}

RouteChoice choose_route(std::span<const RankSupport> supports, const Members& members,
                         const Roster& roster) {
  const auto any_prefers = [&](Preference preference) {
    return std::ranges::find(supports, preference, &RankSupport::preference) != supports.end();
  };
  std::vector<device_probe::RouteMember> facts;
  facts.reserve(supports.size());
  for (size_t index = 0; index < supports.size(); ++index) {
    if (supports[index].kind == HVDRUN_CPU && !any_prefers(Preference::kHost)) {
      return {roster.describe({members[index]}) + " joined before it used a GPU", false};
    }
    facts.push_back(member_of(supports[index], roster.host_of[members[index]]));
  }
  RouteChoice choice{device_probe::route_obstacle(facts, [&](std::vector<int> indices) {
    for (int& index : indices) index = members[index];
    return roster.describe(indices);
  })};
  if (!choice.obstacle.empty()) return choice;
  for (size_t index = 0; index < supports.size() && choice.obstacle.empty(); ++index) {
    if (supports[index].missing != RankSupport::MissingPart::kMemory) continue;
    choice = {sformat("{} has no room for the fusion buffer: {}", roster.describe({members[index]}),
                      supports[index].error),
              false};
  }
  if (any_prefers(Preference::kVendor) && !choice.obstacle.empty()) {
    throw Error("HVDRUN_GPU_COLLECTIVES is 'vendor', but " + choice.obstacle);
  }
  return choice;
}

}  // namespace hvdrun::gpu
