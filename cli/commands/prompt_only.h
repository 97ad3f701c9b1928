#pragma once

#include <optional>

#include "cli/options/options.h"

namespace hvdrun::cli {

/// `hvdrun attach` for a running job that could keep no record, as without a home folder. It has no
/// output to show, but a rank at a breakpoint must still be reached. Returns the exit status, or
/// nothing if the options name no such job.
std::optional<int> attach_to_prompt_only(const Options& options);

}  // namespace hvdrun::cli
