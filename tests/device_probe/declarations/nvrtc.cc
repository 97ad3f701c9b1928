#include <nvrtc.h>

#include "device_probe/declarations/nvidia.h"
#include "same_abi.h"

namespace hvdrun::device_probe::nvrtc {

SAME_FUNCTION(kVersion, nvrtcVersion);
SAME_FUNCTION(kArchitectureCount, nvrtcGetNumSupportedArchs);
SAME_FUNCTION(kArchitectures, nvrtcGetSupportedArchs);

}  // namespace hvdrun::device_probe::nvrtc
