#pragma once

#include "cli/options/command.h"
#include "cli/options/options.h"

/// The flags and subcommands for detaching from a job, and for inspecting or stopping it later.
namespace hvdrun::cli {

inline constexpr char kJobNotes[] =
    R"(JOB is a job's name, its id or the first digits of that, or its launcher's
process id. Without it, attach, logs and stop take the one job that is running,
and attach and logs the latest if none is. Records and logs are kept in
~/.local/state/hvdrun/jobs, or under $XDG_STATE_HOME.
)";

/// --detach and --name.
void add_detach_flags(Command& command, Options& options);

/// status, attach, logs and stop.
void add_job_commands(Command& root, Options& options);

/// Adds --help. Call it also for each subcommand that has flags of its own.
void add_help_flag(Command& command, Options& options);

}  // namespace hvdrun::cli
