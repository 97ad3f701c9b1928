#pragma once

#include <string>

#include "launcher/job/outcome.h"
#include "launcher/spec/job_spec.h"

/// The JSON that PyTorch's @record and torchrun write to TORCHELASTIC_ERROR_FILE.
namespace hvdrun::launcher {

/// The traceback in the error file, or else its message. Empty if the file has neither.
std::string recorded_text(const std::string& file_content);

/// Writes why the job failed to the file that the launcher's own TORCHELASTIC_ERROR_FILE names, if
/// that variable is set. Warns if the file cannot be written.
void write_error_file(const JobSpec& spec, const Outcome& outcome);

}  // namespace hvdrun::launcher
