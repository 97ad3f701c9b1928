#include "device_probe/visibility.h"

#include <algorithm>

#include "base/text.h"
#include "device_probe/system_files.h"

namespace hvdrun::device_probe {
namespace {

std::optional<size_t> find_entry(const std::vector<Accelerator>& all, std::string_view entry,
                                 MaskReader reader) {
  if (reader == MaskReader::kHip && trim(entry) != entry) return std::nullopt;
  entry = trim(entry);
  if (const auto index = parse_integer(entry)) {
    if (*index < 0 || *index >= std::ssize(all)) return std::nullopt;
    return *index;
  }
  const auto begins = [reader](std::string_view text, std::string_view start) {
    if (reader != MaskReader::kRocr) return text.starts_with(start);
    return lower(text).starts_with(lower(start));
  };
  if (!begins(entry, "GPU-") && !begins(entry, "MIG-")) return std::nullopt;
  std::optional<size_t> found;
  for (size_t index = 0; index < all.size(); ++index) {
    if (!begins(all[index].uuid, entry)) continue;
    if (found) return std::nullopt;
    found = index;
  }
  return found;
}

void append_entry(std::optional<std::string>& list, const std::string& entry) {
  list = list ? *list + "," + entry : entry;
}

}  // namespace

VariableChanges visibility_variables(const std::vector<Accelerator>& chosen) {
  VariableChanges changes;
  int amd_count = 0;
  for (const Accelerator& gpu : chosen) {
    switch (gpu.vendor) {
      case Vendor::kNvidia:
        append_entry(changes["CUDA_VISIBLE_DEVICES"], gpu.selector);
        break;
      case Vendor::kAmd:
        // HIP's mask indexes the GPUs in ROCr's mask. Without its own mask, HIP uses CUDA's.
        append_entry(changes["ROCR_VISIBLE_DEVICES"], gpu.selector);
        append_entry(changes["HIP_VISIBLE_DEVICES"], std::to_string(amd_count++));
        break;
      case Vendor::kIntel:
        append_entry(changes["ZE_AFFINITY_MASK"], gpu.selector);
        break;
    }
  }
  // PyTorch for ROCm also reads CUDA's mask, which would now point past the end.
  if (amd_count > 0) changes.try_emplace("CUDA_VISIBLE_DEVICES", std::nullopt);
  return changes;
}

VariableChanges hiding_variables(const std::vector<Vendor>& vendors) {
  VariableChanges changes;
  for (const Vendor vendor : vendors) {
    switch (vendor) {
      case Vendor::kNvidia:
        changes["CUDA_VISIBLE_DEVICES"] = "";
        break;
      case Vendor::kAmd:
        changes["ROCR_VISIBLE_DEVICES"] = "";
        changes["HIP_VISIBLE_DEVICES"] = "-1";
        break;
      case Vendor::kIntel:
        // An empty mask means all of them, so name a device that no host has.
        changes["ZE_AFFINITY_MASK"] = "65535";
        break;
    }
  }
  return changes;
}

std::vector<Accelerator> apply_ordering_mask(const std::vector<Accelerator>& all,
                                             std::string_view mask, MaskReader reader) {
  std::vector<Accelerator> visible;
  std::vector<bool> taken(all.size());
  for (const std::string& entry : split_at(mask, ',')) {
    const auto index = find_entry(all, entry, reader);
    if (index && taken[*index] && reader == MaskReader::kHip) continue;
    if (!index || taken[*index]) break;
    taken[*index] = true;
    visible.push_back(all[*index]);
  }
  return visible;
}

}  // namespace hvdrun::device_probe
