#pragma once

#include <vector>

#include "runtime/ops/messages.h"

/// The checks for operations in a context, each of which has a ContextCall.
namespace hvdrun::runtime {

/// Whether two shapes hold their elements alike: they are equal apart from dimensions of 1, or one
/// is the other made flat.
bool hold_alike(const Shape& first, const Shape& second);

/// Why the calls of `members` do not fit, or nothing. Their signatures are compared elsewhere.
std::string compare_calls(const std::vector<Submit>& submitted, const Members& members,
                          const Roster& roster);

/// Indented lines that say which of `ranks` called what, and where. Empty outside a context.
std::string call_sites_text(const std::vector<Submit>& submitted, const Members& ranks,
                            const Roster& roster);

}  // namespace hvdrun::runtime
