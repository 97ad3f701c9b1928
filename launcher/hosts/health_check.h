#pragma once

#include <string>

#include "launcher/protocol/messages.h"
#include "launcher/spec/job_spec.h"

/// The launcher's side of --health-check.
namespace hvdrun::launcher {

protocol::CheckHealth health_check_of(const JobSpec& spec);

/// Empty if the host passed. Otherwise one line that says how it failed, and then its output.
std::string health_problem(const JobSpec& spec, const protocol::HealthChecked& result);

}  // namespace hvdrun::launcher
