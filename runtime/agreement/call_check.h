#pragma once

#include <vector>

#include "runtime/ops/messages.h"

/// The checks for operations in a context, each of which has a ContextCall.
namespace hvdrun::runtime {

/// Whether two shapes are compatible: they are equal apart from dimensions of size 1, or one is the
/// flattened form of the other.
bool hold_alike(const Shape& first, const Shape& second);

/// Returns why the calls of `members` do not match, or "" if they do. Their signatures are compared
/// by decide().
std::string compare_calls(const std::vector<Submit>& submitted, const Members& members,
                          const Roster& roster);

/// Indented lines that say which of `ranks` called what, and where. Empty outside a context.
std::string call_sites_text(const std::vector<Submit>& submitted, const Members& ranks,
                            const Roster& roster);

}  // namespace hvdrun::runtime
