#define __HIP_PLATFORM_AMD__
#include <hip/hiprtc.h>

#include "device_probe/declarations/amd.h"
#include "same_abi.h"

namespace hvdrun::device_probe::hiprtc {

SAME_FUNCTION(kCreate, hiprtcCreateProgram);
SAME_FUNCTION(kCompile, hiprtcCompileProgram);

}  // namespace hvdrun::device_probe::hiprtc
