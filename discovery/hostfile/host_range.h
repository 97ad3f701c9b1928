#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hvdrun::discovery {

/// Splits at any of `separators` outside square brackets. Trims the pieces, and drops empty ones.
std::vector<std::string_view> split_outside_brackets(std::string_view text,
                                                     std::string_view separators);

/// Expands "gpu[01-03,07]" as Slurm does, keeping zero padding and order. Several bracket groups
/// give every combination, with the last group varying fastest. Throws InputError for a malformed
/// range or more than kMaxHosts names.
std::vector<std::string> expand_ranges(std::string_view pattern);

}  // namespace hvdrun::discovery
