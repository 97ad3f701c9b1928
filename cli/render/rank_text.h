#pragma once

#include <string>

#include "launcher/inspection/place_text.h"
#include "launcher/status/job_status.h"

/// Text that the table and the stack view of `hvdrun status` share.
namespace hvdrun::cli {

using launcher::frame_text;
using launcher::place_of;
using launcher::printable;

/// "job c41d7be09a3f5e12 (big), process 23: python, 4 ranks, running for 5 s", as a line.
std::string job_heading(const launcher::JobStatus& job);

/// "running", "sleeping" or "stopped", for a state letter of ps.
std::string state_text(char state);

/// What is out of the ordinary about a process, such as "stopped". Empty if nothing is.
std::string condition_of(const protocol::RankSnapshot& snapshot);

}  // namespace hvdrun::cli
