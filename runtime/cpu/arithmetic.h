#pragma once

#include <cstddef>

#include "hvdrun/hvdrun.h"

namespace hvdrun::runtime {

/// out[i] = a[i] op b[i]. `out` may be `a` or `b`. Integers wrap; Min and Max propagate NaN.
using CombineKernel = void (*)(void* out, const void* a, const void* b, size_t count);
/// out[i] = in[i] * factor. `out` may be `in`. Integers are truncated toward zero, and wrap.
using ScaleKernel = void (*)(void* out, const void* in, size_t count, double factor);

/// The kernels with which an average of real floats detects and recovers from overflow.
struct FloatKernels {
  /// out[i] = a[i] + b[i], where `out` may be `a` or `b`. Stops at most 512 elements before the
  /// first sum that is not finite, leaves the rest of `out` unchanged, and returns the number of
  /// elements written.
  size_t (*add_while_finite)(void* out, const void* a, const void* b, size_t count);
  /// Returns the number of leading elements that are finite. The count may be up to 512 too low.
  size_t (*skip_finite)(const void* data, size_t count);
  void (*to_doubles)(double* out, const void* in, size_t count);
  void (*from_doubles)(void* out, const double* in, size_t count);
  void (*divide)(void* data, size_t count, size_t divisor);
};

/// The loops of kernels.cc as compiled for one instruction set. All instruction sets give
/// bit-identical results.
struct Kernels {
  CombineKernel (*combine)(hvdrun_dtype, hvdrun_reduction);
  ScaleKernel (*scale)(hvdrun_dtype);
  /// All null unless the type is a real float.
  FloatKernels (*floats)(hvdrun_dtype);
  /// One Adasum merge of real floats: out = (1 - a.b / 2|a|^2) a + (1 - a.b / 2|b|^2) b.
  void (*adasum)(hvdrun_dtype, void* out, const void* a, const void* b, size_t count);
};

extern const Kernels kBaselineKernels;  // SSE2 or NEON
#ifdef __x86_64__
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512Kernels;
#endif

/// The fastest kernels that this processor supports.
const Kernels& kernels();

/// Like a ScaleKernel, but a factor of 1 only copies, which keeps large integers exact.
void scale_into(void* out, const void* in, size_t count, hvdrun_dtype dtype, double factor);

/// Like memcpy, but also allows `bytes` to be 0 and `out` to equal `in`.
void copy_bytes(void* out, const void* in, size_t bytes);

}  // namespace hvdrun::runtime
