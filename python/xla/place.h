#pragma once

#include <cstdint>

#include "hvdrun/hvdrun.h"
#include "python/xla/call_spec.h"

namespace hvdrun::xla {

/// Where a call's buffers are.
struct Place {
  /// Returns the GPU that a framework's stream belongs to. The framework's own device number is not
  /// used, because TensorFlow counts only the GPUs that the script has left visible. Throws
  /// Failure.
  static Place of_stream(hvdrun_device device, void* stream, const CallSpec& spec) {
    Place place{.device = device, .stream = stream};
    spec.check(hvdrun_stream_device(device, stream, &place.index));
    return place;
  }

  [[nodiscard]] bool is_gpu() const { return device != HVDRUN_CPU; }

  hvdrun_device device = HVDRUN_CPU;
  int32_t index = 0;
  void* stream = nullptr;
};

}  // namespace hvdrun::xla
