#pragma once

#include <string>
#include <vector>

#include "base/log.h"
#include "cli/options/options.h"

namespace hvdrun::cli {

/// The job that the flags, the config file and the environment ask for.
struct Request {
  launcher::JobSpec job;
  LogLevel log_level = LogLevel::kWarning;
  bool log_with_time = false;
  /// To say once, before anything starts.
  std::vector<std::string> warnings;
};

/// Works out what depends on several options, or on the scheduler. Reads the hostfile, and connects
/// to nothing. Throws InputError.
Request make_request(const Options& given);

}  // namespace hvdrun::cli
