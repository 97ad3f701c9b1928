#include "runtime/cpu/arithmetic.h"

#include <cstring>

#include "runtime/ops/types.h"

namespace hvdrun::runtime {

const Kernels& kernels() {
#ifdef __x86_64__
  static const Kernels& best = __builtin_cpu_supports("avx512bw") ? kAvx512Kernels
                               : __builtin_cpu_supports("avx2")   ? kAvx2Kernels
                                                                  : kBaselineKernels;
  return best;
#else
  return kBaselineKernels;
#endif
}

void scale_into(void* out, const void* in, size_t count, hvdrun_dtype dtype, double factor) {
  if (factor == 1) {
    copy_bytes(out, in, count * size_of(dtype));
  } else {
    kernels().scale(dtype)(out, in, count, factor);
  }
}

void copy_bytes(void* out, const void* in, size_t bytes) {
  if (bytes > 0 && out != in) std::memcpy(out, in, bytes);
}

}  // namespace hvdrun::runtime
