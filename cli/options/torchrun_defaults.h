#pragma once

#include "cli/options/options.h"

namespace hvdrun::cli {

/// Brings a command into hvdrun's own terms. It applies the PET_ variables and torchrun's defaults,
/// drops the flags that torchrun would ignore, and chooses the interpreter. Throws InputError.
Options with_torchrun_defaults(Options options);

}  // namespace hvdrun::cli
