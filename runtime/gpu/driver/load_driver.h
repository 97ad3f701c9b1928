#pragma once

#include "hvdrun/hvdrun.h"
#include "runtime/gpu/driver/driver.h"

namespace hvdrun::gpu {

/// Returns the driver for HVDRUN_CUDA or HVDRUN_ROCM, without creating a GPU context. Throws
/// StatusError if the vendor's library is missing or fails to initialise.
Driver& load_driver(hvdrun_device kind);

}  // namespace hvdrun::gpu
