#pragma once

#include "hvdrun/hvdrun.h"
#include "runtime/gpu/driver/driver.h"

namespace hvdrun::gpu {

/// For HVDRUN_CUDA or HVDRUN_ROCM. Makes no context. Throws StatusError if the vendor's library is
/// missing or does not start.
Driver& load_driver(hvdrun_device kind);

}  // namespace hvdrun::gpu
