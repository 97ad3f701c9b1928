#pragma once

#include <string>

#include "cli/render/findings.h"

namespace hvdrun::cli {

/// The report of `hvdrun check`.
std::string check_text(const launcher::Survey& survey, const Findings& findings, bool verbose);

}  // namespace hvdrun::cli
