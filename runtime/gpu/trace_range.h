#pragma once

#include <string>

#include "hvdrun/hvdrun.h"

namespace hvdrun::gpu {

/// A named range in the vendor's profiler that lasts as long as this object: an NVTX range for
/// HVDRUN_CUDA and a ROCTx range for HVDRUN_ROCM. Destroy it on the thread that created it.
class TraceRange {
 public:
  /// Returns false if no profiler would record a range. ROCTx cannot report whether a profiler is
  /// attached, so for HVDRUN_ROCM this is true whenever the process had loaded ROCTx at the first
  /// call.
  static bool wanted(hvdrun_device kind);

  TraceRange(hvdrun_device kind, const std::string& name);
  ~TraceRange();
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;

 private:
  int (*pop_)() = nullptr;
};

}  // namespace hvdrun::gpu
