#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/wire.h"

namespace hvdrun::device_probe {

/// What a process's variables say about the GPUs that it was given.
struct GpuGrant {
  /// A visibility variable that is set, such as CUDA_VISIBLE_DEVICES, and its value. Empty if none.
  std::string mask_variable;
  std::string mask;
  /// The GPUs that Grid Engine assigned, such as "gpu2". Grid Engine does not hide the host's other
  /// GPUs, so the probe finds those too.
  std::vector<std::string> names;

  /// The entries of the mask if one is set, and otherwise the names.
  [[nodiscard]] std::vector<std::string> gpus() const;

  HVDRUN_WIRE_FIELDS(mask_variable, mask, names)
};

GpuGrant read_gpu_grant(const std::map<std::string, std::string>& environment);

}  // namespace hvdrun::device_probe
