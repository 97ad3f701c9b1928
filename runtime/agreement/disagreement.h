#pragma once

#include <map>
#include <string>

#include "runtime/ops/roster.h"

namespace hvdrun::runtime {

/// Returns text such as "the ranks disagree on its shape: [2] from rank 0 on a; [3] from ranks 1-2
/// on b", or "" if all ranks have the same text.
std::string disagreement_text(const std::string& aspect,
                              std::map<std::string, Members> ranks_by_text, const Roster& roster);

}  // namespace hvdrun::runtime
