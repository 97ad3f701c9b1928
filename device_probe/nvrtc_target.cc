#include "device_probe/nvrtc_target.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"

namespace hvdrun::device_probe {
namespace {

std::string version_text(int version) {
  return sformat("{}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace

NvrtcTarget choose_nvrtc_target(int version, std::vector<int> known, int architecture,
                                int driver_version) {
  const bool native = std::ranges::find(known, architecture) != known.end();
  // PTX for the first GPU of a generation runs on every later GPU.
  std::erase_if(known, [&](int other) { return other > architecture || other % 10 != 0; });
  if (!native && known.empty()) {
    throw Error(sformat("NVRTC {} does not support sm_{}", version_text(version), architecture));
  }
  // A driver loads any cubin of its major version, but no PTX that is newer than the driver.
  if (native ? version / 1000 > driver_version / 1000 : version > driver_version) {
    throw Error(sformat("NVRTC {} is too new for a driver of CUDA {}", version_text(version),
                        version_text(driver_version)));
  }
  return {native ? architecture : std::ranges::max(known), native};
}

}  // namespace hvdrun::device_probe
