#pragma once

#include "cli/options/command.h"
#include "cli/options/options.h"

/// horovodrun's flags and config keys that only set a variable in the ranks.
namespace hvdrun::cli {

/// As in horovodrun, the flags for times in the log and before each line exclude each other.
inline constexpr char kTimestampFlags[] = "timestamps";

/// Adds those that hvdrun's runtime acts on, and --config-file.
void add_runtime_flags(Command& command, Options& options);

/// Adds those that only workers with Horovod itself act on.
void add_horovod_only_flags(Command& command, Options& options);

}  // namespace hvdrun::cli
