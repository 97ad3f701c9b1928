#pragma once

#include <string>
#include <vector>

#include "cli/render/findings.h"

namespace hvdrun::cli {

Findings analyze_survey(const launcher::JobSpec& job, const launcher::Survey& survey);

/// Returns one message for each cause of failure, naming the hosts that it kept from being reached.
std::vector<std::string> unreached_hosts(const launcher::Survey& survey);

}  // namespace hvdrun::cli
