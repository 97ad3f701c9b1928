#pragma once

#include <string>

#include "launcher/status/job_status.h"

/// Words that the table and the stacks of `hvdrun status` share.
namespace hvdrun::cli {

/// Text from a rank, without the characters that would steer the terminal.
std::string printable(std::string text);

/// "job 23: python, 4 ranks, running for 5 s", as a line.
std::string job_heading(const launcher::JobStatus& job);

/// The innermost frame of the user's program, or else the innermost of all. Null if there is none.
const protocol::Frame* place_of(const std::vector<protocol::Frame>& frames);
/// The same for the main thread.
const protocol::Frame* place_of(const protocol::RankSnapshot& snapshot);

/// "train.py:6 in load_batch", with the file's folders if `whole_path`.
std::string frame_text(const protocol::Frame& frame, bool whole_path);

/// "running", "sleeping" or "stopped", for a state letter of ps.
std::string state_text(char state);

/// What is out of the ordinary about a process, such as "stopped". Empty if nothing is.
std::string condition_of(const protocol::RankSnapshot& snapshot);

}  // namespace hvdrun::cli
