#pragma once

#include <string>
#include <vector>

#include "launcher/protocol/messages.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {

/// The command without its leading NAME=value words.
std::vector<std::string> program_words(const JobSpec& spec);

/// The variables that the user asked for by name: in flags, or in front of the program.
Environment requested_variables(const JobSpec& spec);

/// The folder in which ranks should run.
std::string job_directory(const JobSpec& spec);

/// Whether other hosts are expected to have the launcher's files and programs. False in an MPIJob,
/// whose images may differ, and under `hvdrun bench`, which needs no files.
bool expects_launchers_files(const JobSpec& spec);

/// The first message to an agent. `local` means that the agent is the launcher's own child.
protocol::Setup agent_setup(const JobSpec& spec, bool local);

}  // namespace hvdrun::launcher
