#pragma once

#include "hvdrun/hvdrun.h"
#include "runtime/gpu/plugin/driver.h"

namespace hvdrun::gpu {

/// Whether this installation has the plug-in for HVDRUN_CUDA or HVDRUN_ROCM. Loads nothing.
bool has_plugin(hvdrun_device kind);

/// Throws StatusError, saying why it is missing.
Driver& load_driver(hvdrun_device kind);

}  // namespace hvdrun::gpu
