#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "device_probe/host_report.h"

namespace hvdrun::device_probe {

/// Maps each variable to its new value, or to nullopt if the variable must be unset.
using VariableChanges = std::map<std::string, std::optional<std::string>>;

/// Returns the changes to the probed environment that hide all GPUs of the chosen vendors except
/// `chosen`, which must come from one host's report. Intel's mask cannot reorder GPUs, so they keep
/// the driver's order.
VariableChanges visibility_variables(const std::vector<Accelerator>& chosen);

/// The changes that hide every GPU of these vendors.
VariableChanges hiding_variables(const std::vector<Vendor>& vendors);

/// The runtime whose parsing rules apply. Unlike CUDA, ROCr ignores case, and HIP skips a repeated
/// entry and allows no spaces.
enum class MaskReader { kCuda, kRocr, kHip };

/// Applies a mask in the form of CUDA_, ROCR_ and HIP_VISIBLE_DEVICES: a list of indices or unique
/// UUID prefixes, which also sets the GPUs' order. The first invalid, ambiguous or repeated entry
/// ends the list.
std::vector<Accelerator> apply_ordering_mask(const std::vector<Accelerator>& all,
                                             std::string_view mask,
                                             MaskReader reader = MaskReader::kCuda);

}  // namespace hvdrun::device_probe
