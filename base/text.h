#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hvdrun {

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
bool contains(std::string_view text, std::string_view part);

/// Splits at any of the characters in `separators`, and drops empty parts.
std::vector<std::string_view> split(std::string_view text, std::string_view separators = " \t");
/// Like split(), but returns copies, which outlive `text`.
std::vector<std::string> split_copy(std::string_view text, std::string_view separators);
/// Splits at `separator`, and keeps empty parts. Empty text gives no parts.
std::vector<std::string> split_at(std::string_view text, char separator);
std::string join(const std::vector<std::string>& words, std::string_view separator);

/// Returns nullopt unless all of `text` is a decimal integer.
std::optional<int64_t> parse_integer(std::string_view text);

std::string to_hex(std::string_view bytes);
/// Throws Error if `text` is not hexadecimal.
std::string from_hex(std::string_view text);

/// The last line that is not blank, cut to a readable length and without control characters.
std::string last_line(std::string_view text);

/// "a, b, c, d and 3 more".
std::string short_list(const std::vector<std::string>& items, size_t limit = 4);

/// "1 rank", "2 ranks".
std::string count_of(size_t count, std::string_view noun);

}  // namespace hvdrun
