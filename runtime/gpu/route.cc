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

device_probe::RouteMember member_of(const Offer& offer, int host) {
  const bool lacks_library = offer.lacks == Offer::Lacks::kLibrary;
  return {.preference = offer.preference,
          .vendor = nccl::vendor_of(offer.kind),
          .host = host,
          .pci_address = offer.pci_address,
          .version = lacks_library ? 0 : offer.version,
          .library_fault = lacks_library ? offer.trouble : "",
          .kernel_fault = offer.lacks == Offer::Lacks::kKernels ? offer.trouble : ""};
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

Choice choose_route(std::span<const Offer> offers, const Members& members, const Roster& roster) {
  const auto any_prefers = [&](Preference preference) {
    return std::ranges::find(offers, preference, &Offer::preference) != offers.end();
  };
  std::vector<device_probe::RouteMember> facts;
  facts.reserve(offers.size());
  for (size_t index = 0; index < offers.size(); ++index) {
    if (offers[index].kind == HVDRUN_CPU && !any_prefers(Preference::kHost)) {
      return {roster.describe({members[index]}) + " joined before it used a GPU", false};
    }
    facts.push_back(member_of(offers[index], roster.host_of[members[index]]));
  }
  Choice choice{device_probe::route_obstacle(facts, [&](std::vector<int> indices) {
    for (int& index : indices) index = members[index];
    return roster.describe(indices);
  })};
  if (!choice.obstacle.empty()) return choice;
  for (size_t index = 0; index < offers.size() && choice.obstacle.empty(); ++index) {
    if (offers[index].lacks != Offer::Lacks::kMemory) continue;
    choice = {sformat("{} has no room for the fusion buffer: {}", roster.describe({members[index]}),
                      offers[index].trouble),
              false};
  }
  if (any_prefers(Preference::kVendor) && !choice.obstacle.empty()) {
    throw Error("HVDRUN_GPU_COLLECTIVES is 'vendor', but " + choice.obstacle);
  }
  return choice;
}

}  // namespace hvdrun::gpu
