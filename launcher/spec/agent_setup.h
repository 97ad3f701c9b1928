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

/// Whether ranks on other hosts are expected to find the launcher's files and programs. They are
/// not in an MPIJob, whose images may differ, nor under `hvdrun bench`, which needs none.
bool expects_launchers_files(const JobSpec& spec);

/// The first message for an agent, which is `local` if it is the launcher's own child.
protocol::Setup agent_setup(const JobSpec& spec, bool local);

}  // namespace hvdrun::launcher
