#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Parsing and quoting of text that a user typed.
namespace hvdrun {

bool is_digits(std::string_view text);

/// A whole number of at most 18 digits, with an optional sign.
std::optional<int64_t> typed_integer(std::string_view text);

/// Parses "0,2-4" as 0, 2, 3, 4. Returns nullopt if the list is empty or malformed, or has a number
/// of `limit` or more.
std::optional<std::vector<int>> parse_index_list(std::string_view text, int limit);

/// Formats `text` for a message: in quotes, shortened, and with unprintable bytes escaped.
std::string in_quotes(std::string_view text);

/// Returns the candidate that `word` is most likely a misspelling of, or nullopt if none is close.
std::optional<std::string> closest(std::string_view word,
                                   const std::vector<std::string>& candidates);

}  // namespace hvdrun
