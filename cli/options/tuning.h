#pragma once

#include "cli/options/command.h"
#include "cli/options/options.h"

/// horovodrun's flags and config keys that only set a variable in the ranks.
namespace hvdrun::cli {

/// The exclusive group of the flags for timestamps in the log and before each output line. As in
/// horovodrun, they exclude each other.
inline constexpr char kTimestampFlags[] = "timestamps";

/// Adds the flags whose variables hvdrun's runtime reads, and --config-file.
void add_runtime_flags(Command& command, Options& options);

/// Adds the flags whose variables only Horovod's own runtime reads.
void add_horovod_only_flags(Command& command, Options& options);

}  // namespace hvdrun::cli
