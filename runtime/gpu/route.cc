#include "runtime/gpu/route.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "base/setting.h"
#include "contract/variables.h"
#include "runtime/gpu/nccl_library.h"
#include "runtime/settings/settings.h"

namespace hvdrun::gpu {
namespace {

using runtime::Members;
using runtime::Roster;

std::string unfit_software(std::span<const Offer> offers, const Members& members,
                           const Roster& roster) {
  const auto who = [&](size_t index) { return roster.describe({members[index]}); };
  const auto vendor = [&](size_t index) {
    return offers[index].kind == HVDRUN_CUDA ? "NVIDIA" : "AMD";
  };
  const char* library = offers[0].kind == HVDRUN_CUDA ? "NCCL" : "RCCL";
  for (size_t index = 0; index < offers.size(); ++index) {
    if (offers[index].kind == offers[0].kind) continue;
    return sformat("{} has an {} GPU and {} an {} one", who(0), vendor(0), who(index),
                   vendor(index));
  }
  for (size_t index = 0; index < offers.size(); ++index) {
    const Offer& offer = offers[index];
    if (offer.lacks == Offer::Lacks::kLibrary) {
      return sformat("{} has no {}: {}", who(index), library, offer.trouble);
    }
    if (offer.lacks == Offer::Lacks::kKernels)
      return sformat("on {}, {}", who(index), offer.trouble);
  }
  for (size_t index = 0; index < offers.size(); ++index) {
    if (offers[index].version == offers[0].version) continue;
    return sformat("{} has {} {} and {} has {}", who(0), library,
                   nccl::version_text(offers[0].version), who(index),
                   nccl::version_text(offers[index].version));
  }
  return "";
}

/// By PCI address, as NCCL does it, so the MIG instances of one card count as sharing it.
std::string shared_gpu(std::span<const Offer> offers, const Members& members,
                       const Roster& roster) {
  std::map<std::pair<int, std::string>, Members> users;
  for (size_t index = 0; index < offers.size(); ++index) {
    users[{roster.host_of[members[index]], offers[index].pci_address}].push_back(members[index]);
  }
  for (const auto& [gpu, ranks] : users) {
    if (ranks.size() > 1) return sformat("{} share the GPU {}", roster.describe(ranks), gpu.second);
  }
  return "";
}

}  // namespace

GpuSettings GpuSettings::from_environment() {
  GpuSettings settings;
  constexpr char kPreferenceVariable[] = "HVDRUN_GPU_COLLECTIVES";
  if (const auto text = runtime::variable(kPreferenceVariable)) {
    constexpr Preference kPreferences[] = {Preference::kAuto, Preference::kVendor,
                                           Preference::kHost};
    settings.preference =
        kPreferences[read_choice(kPreferenceVariable, *text, {"auto", "vendor", "host"})];
  }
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
  bool demanded = false;
  for (const Offer& offer : offers) {
    if (offer.preference == Preference::kHost) return {"HVDRUN_GPU_COLLECTIVES is 'host'"};
    demanded |= offer.preference == Preference::kVendor;
  }
  for (size_t index = 0; index < offers.size(); ++index) {
    if (offers[index].kind != HVDRUN_CPU) continue;
    return {roster.describe({members[index]}) + " joined before it used a GPU", false};
  }
  Choice choice{unfit_software(offers, members, roster)};
  if (choice.obstacle.empty() && !demanded) choice.obstacle = shared_gpu(offers, members, roster);
  for (size_t index = 0; index < offers.size() && choice.obstacle.empty(); ++index) {
    if (offers[index].lacks != Offer::Lacks::kMemory) continue;
    choice = {sformat("{} has no room for the fusion buffer: {}", roster.describe({members[index]}),
                      offers[index].trouble),
              false};
  }
  if (demanded && !choice.obstacle.empty()) {
    throw Error("HVDRUN_GPU_COLLECTIVES is 'vendor', but " + choice.obstacle);
  }
  return choice;
}

}  // namespace hvdrun::gpu
