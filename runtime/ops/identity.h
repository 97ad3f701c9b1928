#pragma once

#include <cstddef>
#include <cstdint>

#include "hvdrun/hvdrun.h"

/// A reduction's identity is the operand that leaves its result unchanged. A rank that is in a join
/// contributes the identity.
namespace hvdrun::runtime {

/// Returns the identity's bit pattern. For a complex type this is the real part, and the imaginary
/// part is 0.
uint64_t identity_bits(hvdrun_dtype dtype, hvdrun_reduction reduction);

void fill_with_identity(void* out, size_t count, hvdrun_dtype dtype, hvdrun_reduction reduction);

}  // namespace hvdrun::runtime
