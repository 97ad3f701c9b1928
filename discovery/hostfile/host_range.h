#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hvdrun::discovery {

/// The trimmed pieces between those `separators` that are outside square brackets; none is empty.
std::vector<std::string_view> split_outside_brackets(std::string_view text,
                                                     std::string_view separators);

/// Expands "gpu[01-03,07]" as Slurm does: padding and order are kept, and several groups multiply,
/// the last one fastest. Throws InputError for a malformed range or more than kMaxHosts names.
std::vector<std::string> expand_ranges(std::string_view pattern);

}  // namespace hvdrun::discovery
