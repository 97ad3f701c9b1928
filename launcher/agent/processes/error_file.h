#pragma once

#include <string>

#include "launcher/agent/processes/scratch.h"
#include "launcher/protocol/messages.h"

/// The file in which PyTorch's @record leaves a rank's exception, as it does under torchrun.
namespace hvdrun::agent {

/// Sets TORCHELASTIC_ERROR_FILE to a path in `scratch`, if the rank gets torchrun's variables and
/// the user has not set that variable. Does nothing if the scratch folder cannot be created.
void add_error_file(Scratch& scratch, protocol::ProcessId id, protocol::Environment& environment);

/// The path that add_error_file() has put in `environment`. Empty if there is none.
std::string error_file_in(const protocol::Environment& environment);

/// Empty if the file is missing or too long.
std::string read_error_file(const std::string& path);

}  // namespace hvdrun::agent
