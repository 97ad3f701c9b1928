#pragma once

#include <optional>

#include "cli/options/options.h"

namespace hvdrun::cli {

/// `hvdrun attach` for a running job that could not write a record, for example without a home
/// folder. There is no log to show, so this only connects to the debugger prompt of ranks at
/// breakpoints. Returns the exit status, or nullopt if the options name no such job.
std::optional<int> attach_to_prompt_only(const Options& options);

}  // namespace hvdrun::cli
