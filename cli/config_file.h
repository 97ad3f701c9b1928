#pragma once

#include <string>
#include <vector>

#include "cli/tuning.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::cli {

struct Config {
  launcher::Controller controller = launcher::Controller::kAuto;
  Tuning tuning;
  /// The keys that were skipped, each with its place.
  std::vector<std::string> warnings;
};

/// Reads horovodrun's --config-file. Throws InputError that names the line.
Config read_config_file(const std::string& path);

}  // namespace hvdrun::cli
