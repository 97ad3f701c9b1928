#pragma once

#include "cli/options/options.h"

namespace hvdrun::cli {

/// Translates torchrun's conventions into hvdrun's options: applies the PET_ variables and
/// torchrun's defaults, drops the flags that torchrun would ignore, and chooses the interpreter.
/// Throws InputError.
Options with_torchrun_defaults(Options options);

}  // namespace hvdrun::cli
