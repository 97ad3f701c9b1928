#pragma once

#include <string>
#include <vector>

#include "base/log.h"
#include "cli/options/options.h"

namespace hvdrun::cli {

/// The job that the flags, the config file and the environment ask for.
struct JobRequest {
  launcher::JobSpec job;
  LogLevel log_level = LogLevel::kWarning;
  bool log_with_time = false;
  /// Warnings to print once, before anything starts.
  std::vector<std::string> warnings;
};

/// Resolves the settings that depend on several options or on the scheduler. Reads the hostfile,
/// but connects to no host. Throws InputError.
JobRequest make_job_request(const Options& given);

}  // namespace hvdrun::cli
