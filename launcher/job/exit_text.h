#pragma once

#include <set>
#include <string>

#include "launcher/protocol/messages.h"

/// Formats process exits for messages.
namespace hvdrun::launcher {

/// "exited with code 3" or "was killed by SIGSEGV (Segmentation fault)".
std::string describe_exit(const protocol::Exit& exit);

/// The process's recorded error and the end of its stderr, as lines to append to a report.
std::string error_excerpt(const protocol::Exit& exit);

/// "rank 3" or "ranks 0, 1, 3".
std::string rank_list(const std::set<int>& ranks);

}  // namespace hvdrun::launcher
