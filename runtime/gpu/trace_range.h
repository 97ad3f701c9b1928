#pragma once

#include <string>

#include "hvdrun/hvdrun.h"

namespace hvdrun::gpu {

/// Shows the calling thread's work under a name in the vendor's profiler, for as long as it lives:
/// an NVTX range for HVDRUN_CUDA and a ROCTx range for HVDRUN_ROCM. It must end on that thread.
class TraceRange {
 public:
  /// False if the name would go nowhere. ROCTx cannot tell whether a profiler listens, so there it
  /// is true whenever the process had loaded ROCTx at the first call.
  static bool wanted(hvdrun_device kind);

  TraceRange(hvdrun_device kind, const std::string& name);
  ~TraceRange();
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;

 private:
  int (*pop_)() = nullptr;
};

}  // namespace hvdrun::gpu
