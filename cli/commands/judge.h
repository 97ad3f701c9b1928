#pragma once

#include <string>
#include <vector>

#include "cli/render/findings.h"

namespace hvdrun::cli {

Findings judge(const launcher::JobSpec& job, const launcher::Survey& survey);

/// A message for each cause, naming its hosts.
std::vector<std::string> unreached_hosts(const launcher::Survey& survey);

}  // namespace hvdrun::cli
