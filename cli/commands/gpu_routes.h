#pragma once

#include <vector>

#include "cli/render/findings.h"
#include "launcher/hosts/layout.h"

namespace hvdrun::cli {

/// Adds the predicted routes of GPU tensors to `findings`, and an error if the ranks would fail to
/// choose a route. `hosts` come from surveyed_hosts(), and `ranks[i]` is the number of ranks that
/// the job would start on `hosts[i]`.
void predict_gpu_routes(const std::vector<launcher::JobHost>& hosts, const std::vector<int>& ranks,
                        Findings& findings);

}  // namespace hvdrun::cli
