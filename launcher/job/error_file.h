#pragma once

#include <string>

#include "launcher/job/outcome.h"
#include "launcher/spec/job_spec.h"

/// The JSON that PyTorch's @record and torchrun write to TORCHELASTIC_ERROR_FILE.
namespace hvdrun::launcher {

/// The traceback in such a file, or else its message. Empty if it has neither.
std::string recorded_text(const std::string& file_content);

/// If the launcher has that variable, writes there why the job failed. Warns if it cannot.
void write_error_file(const JobSpec& spec, const Outcome& outcome);

}  // namespace hvdrun::launcher
