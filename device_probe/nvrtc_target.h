#pragma once

#include <vector>

namespace hvdrun::device_probe {

/// What NVRTC is to compile for. Architectures are numbers such as 90.
struct NvrtcTarget {
  int architecture = 0;
  /// True for a cubin of the GPU's own architecture, and false for the PTX of an older one.
  bool native = false;
};

/// `known` lists the architectures that NVRTC `version` supports. Both versions are numbers such as
/// 12040 for CUDA 12.4. Throws Error if this NVRTC can produce no code that the driver could load
/// on a GPU of `architecture`.
NvrtcTarget choose_nvrtc_target(int version, std::vector<int> known, int architecture,
                                int driver_version);

}  // namespace hvdrun::device_probe
