#pragma once

#include <string>
#include <vector>

#include "base/log.h"
#include "cli/arguments.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::cli {

/// What the flags, the config file and the environment ask for.
struct Request {
  launcher::JobSpec job;
  LogLevel log_level = LogLevel::kWarning;
  bool log_with_time = false;
  /// To say once, before anything starts.
  std::vector<std::string> warnings;
};

/// Reads the files that the arguments name, and connects to nothing. Throws InputError.
Request make_request(const Arguments& arguments, const launcher::Environment& environment);

// The parts of make_request(), each in a file of its own.

/// Which hosts, how many ranks, and how to reach them.
void read_host_flags(const Arguments& arguments, Request& request);
/// The tuning flags over the config file, the controller and the log level.
void read_tuning_flags(const Arguments& arguments, Request& request);
/// After the other two.
void read_elastic_flags(const Arguments& arguments, Request& request);

}  // namespace hvdrun::cli
