#pragma once

#include <variant>
#include <vector>

#include "base/net.h"
#include "launcher/job/outcome.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {

/// Takes this copy's part in a job that has `join`. If it is to lead, the result is the port to
/// lead from. Otherwise it serves the leader until the job is over, handling `signals` meanwhile,
/// and the result is how the job ended. Throws InputError.
std::variant<net::Listener, Outcome> lead_or_follow(const JobSpec& spec,
                                                    const std::vector<int>& signals);

}  // namespace hvdrun::launcher
