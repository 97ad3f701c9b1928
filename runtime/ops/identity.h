#pragma once

#include <cstddef>
#include <cstdint>

#include "hvdrun/hvdrun.h"

/// The operand that leaves a reduction unchanged, which is what a joined rank contributes.
namespace hvdrun::runtime {

/// Its bits. For a complex type they are those of the real part, and the imaginary part is 0.
uint64_t identity_bits(hvdrun_dtype dtype, hvdrun_reduction reduction);

void fill_with_identity(void* out, size_t count, hvdrun_dtype dtype, hvdrun_reduction reduction);

}  // namespace hvdrun::runtime
