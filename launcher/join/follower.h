#pragma once

#include <variant>
#include <vector>

#include "base/net.h"
#include "launcher/job/outcome.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {

/// Decides this copy's role in a job whose spec has `join`. The leader gets back the listener on
/// which to accept followers. A follower serves the leader until the job is over, handling
/// `signals` meanwhile, and gets back the job's outcome. Throws InputError.
std::variant<net::Listener, Outcome> lead_or_follow(const JobSpec& spec,
                                                    const std::vector<int>& signals);

}  // namespace hvdrun::launcher
