#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "device_probe/host_report.h"

namespace hvdrun::device_probe {

/// A value to set, or nothing for a variable to unset.
using VariableChanges = std::map<std::string, std::optional<std::string>>;

/// The changes to the probed environment after which a rank sees just `chosen`, a selection from
/// one host's report, among the GPUs of their vendors. Intel's mask keeps the driver's order.
VariableChanges visibility_variables(const std::vector<Accelerator>& chosen);

/// The changes that hide every GPU of these vendors.
VariableChanges hiding_variables(const std::vector<Vendor>& vendors);

/// ROCr ignores case. HIP passes over a repeated entry, and allows no spaces.
enum class MaskReader { kCuda, kRocr, kHip };

/// Applies a mask in the form of CUDA_, ROCR_ and HIP_VISIBLE_DEVICES: indices or unique prefixes
/// of UUIDs, in a new order. The first invalid, ambiguous or repeated entry ends the list.
std::vector<Accelerator> apply_ordering_mask(const std::vector<Accelerator>& all,
                                             std::string_view mask,
                                             MaskReader reader = MaskReader::kCuda);

}  // namespace hvdrun::device_probe
