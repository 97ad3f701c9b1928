#pragma once

#include <vector>

#include "cli/render/findings.h"
#include "launcher/hosts/layout.h"

namespace hvdrun::cli {

/// Adds the routes of GPU tensors to `findings`, and an error where the ranks would fail to agree
/// on one. `hosts` have a rank on each slot, and `ranks` is how many of those the job would start.
void predict_gpu_routes(const std::vector<launcher::JobHost>& hosts, const std::vector<int>& ranks,
                        Findings& findings);

}  // namespace hvdrun::cli
