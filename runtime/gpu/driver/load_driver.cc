#include "runtime/gpu/driver/load_driver.h"

#include "base/format.h"
#include "runtime/gpu/driver/vendor_driver.h"
#include "runtime/ops/types.h"

namespace hvdrun::gpu {

Driver& load_driver(hvdrun_device kind) {
  try {
    return kind == HVDRUN_CUDA ? cuda_driver() : hip_driver();
  } catch (const Error& error) {
    throw runtime::StatusError(
        HVDRUN_UNSUPPORTED,
        sformat("cannot use {} tensors: {}\n  Run `hvdrun check` to see this host's GPUs, or move "
                "the tensor to the CPU.",
                runtime::name_of(kind), error.what()));
  }
}

}  // namespace hvdrun::gpu
