// The parsers for settings, shared by flags, config files and environment variables. All ignore
// case and surrounding spaces. For a bad value they throw an InputError that says what is allowed.
// The message begins with `place`, which says where the value came from, such as a variable's name.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/clock.h"

namespace hvdrun {

/// An upper limit of this or more only prevents overflow, so messages leave it out of the allowed
/// range.
inline constexpr int64_t kUnbounded = 1'000'000'000;

/// true, yes, on or 1, and false, no, off or 0.
bool read_switch(std::string_view place, std::string_view text);

int64_t read_whole_number(std::string_view place, std::string_view text, int64_t least = 0,
                          int64_t most = INT64_MAX);

double read_real_number(std::string_view place, std::string_view text, double least, double most);

/// Reads seconds, or a number with a unit: 90, 0.5, 500ms, 30s, 5m, 2h, 1d. `least` and `most` are
/// in seconds. If `most` is kUnbounded, longer durations are clamped to kUnbounded seconds.
Duration read_duration(std::string_view place, std::string_view text, double least = 0,
                       double most = kUnbounded);

/// Bytes, or a number with a unit: 4096, 4K, 64MB, 1.5GiB. All units are powers of 1024.
size_t read_bytes(std::string_view place, std::string_view text);

/// The index of the choice that `text` names.
size_t read_choice(std::string_view place, std::string_view text,
                   const std::vector<std::string>& choices);

/// Numbers and ranges, in the order given: 0,4,8-11.
std::vector<int> read_index_list(std::string_view place, std::string_view text);

/// The lowest and the highest port of LOW-HIGH or LOW:HIGH.
std::pair<uint16_t, uint16_t> read_port_range(std::string_view place, std::string_view text);

/// Joins items as in a sentence: "a", "a and b", "a, b and c".
std::string in_words(const std::vector<std::string>& items, std::string_view conjunction);

}  // namespace hvdrun
