#pragma once

#include <optional>
#include <string>

#include "launcher/protocol/environment.h"

namespace hvdrun::agent {

/// A shell's exit statuses for a program that it cannot start.
inline constexpr int kCannotRun = 126;
inline constexpr int kNotFound = 127;

/// Why a program cannot start.
struct ProgramFault {
  int status = 0;  ///< kNotFound if something is missing, and otherwise kCannotRun.
  std::string reason;
};

struct ProgramLookup {
  std::string path;  ///< Empty if no executable file was found.
  std::optional<ProgramFault> fault;
};

/// Finds `program` as a shell with these variables would in the current folder. Checks the file,
/// and the interpreter or loader that the file names, without running their code. This function may
/// fork and wait, so call it in a child of the agent.
ProgramLookup look_up_program(const std::string& program, const protocol::Environment& variables);

}  // namespace hvdrun::agent
