#include "device_probe/gpu_grant.h"

#include <algorithm>

#include "base/text.h"

namespace hvdrun::device_probe {
namespace {

constexpr const char* kMasks[] = {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                  "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"};

// Each site names its own resource for GPUs. Grid Engine puts SGE_HGR_ in front of that name.
constexpr std::string_view kGridEngineVariables[] = {"sge_hgr_gpu", "sge_hgr_gpus", "sge_hgr_ngpus",
                                                     "sge_hgr_gpu_card", "sge_hgr_cuda"};

std::vector<std::string> entries_of(std::string_view mask) {
  // These are the usual ways to hide all GPUs.
  if (mask == "-1" || mask == "NoDevFiles") return {};
  return split_copy(mask, ", ");
}

}  // namespace

std::vector<std::string> GpuGrant::gpus() const {
  return mask_variable.empty() ? names : entries_of(mask);
}

GpuGrant read_gpu_grant(const std::map<std::string, std::string>& environment) {
  GpuGrant grant;
  for (const char* name : kMasks) {
    const auto found = environment.find(name);
    // Prefer a mask that lists GPUs to an empty mask, which may only hide another vendor's GPUs.
    if (found == environment.end() || !entries_of(grant.mask).empty()) continue;
    if (!grant.mask_variable.empty() && entries_of(found->second).empty()) continue;
    grant.mask_variable = name;
    grant.mask = found->second;
  }
  for (const auto& [name, value] : environment) {
    // A resource that is a plain number has an amount, such as "2.000000", in place of names.
    if (std::ranges::count(kGridEngineVariables, lower(name)) > 0 && !contains(value, ".")) {
      grant.names = split_copy(value, ", ");
    }
  }
  return grant;
}

}  // namespace hvdrun::device_probe
