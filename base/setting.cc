#include "base/setting.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"

namespace hvdrun {
namespace {

struct Unit {
  double factor;
  std::string_view spellings;
};

constexpr Unit kTimeUnits[] = {{0.001, "ms"},
                               {1, "s sec secs second seconds"},
                               {60, "m min mins minute minutes"},
                               {3600, "h hr hour hours"},
                               {86400, "d day days"}};

constexpr Unit kByteUnits[] = {{1, "b byte bytes"},
                               {1 << 10, "k kb ki kib"},
                               {1 << 20, "m mb mi mib"},
                               {1 << 30, "g gb gi gib"}};

[[noreturn]] void refuse(std::string_view place, std::string_view text, std::string_view expected) {
  throw InputError(sformat("{}: expected {}, not {}", place, expected, in_quotes(text)));
}

/// A number, times the factor of the unit that follows it if there is one.
std::optional<double> quantity(std::string_view text, std::span<const Unit> units = {}) {
  text = trim(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || std::isnan(number)) return std::nullopt;
  const std::string suffix = lower(trim(text.substr(stop - text.data())));
  if (suffix.empty()) return number;
  for (const auto& [factor, spellings] : units) {
    if (std::ranges::count(split(spellings), suffix) > 0) return number * factor;
  }
  return std::nullopt;
}

template <typename T>
T in_range(std::string_view place, std::string_view text, std::optional<T> number, T least, T most,
           std::string_view kind, std::string_view hint = "") {
  if (number && *number >= least && *number <= most) return *number;
  if (number && *number > most) {
    throw InputError(sformat("{}: {} is over the limit of {}", place, *number, most));
  }
  const std::string bounds =
      most >= kUnbounded ? sformat("{} or more", least) : sformat("{} to {}", least, most);
  refuse(place, text, sformat("{}, {}{}", kind, bounds, hint));
}

}  // namespace

bool read_switch(std::string_view place, std::string_view text) {
  const std::string word = lower(trim(text));
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  refuse(place, text, "true or false (or 1 or 0, yes or no, on or off)");
}

int64_t read_whole_number(std::string_view place, std::string_view text, int64_t least,
                          int64_t most) {
  return in_range(place, text, typed_integer(text), least, most, "a whole number");
}

double read_real_number(std::string_view place, std::string_view text, double least, double most) {
  return in_range(place, text, quantity(text), least, most, "a number");
}

Duration read_duration(std::string_view place, std::string_view text, double least, double most) {
  std::optional<double> seconds = quantity(text, kTimeUnits);
  if (seconds && most >= kUnbounded) seconds = std::min<double>(*seconds, kUnbounded);
  return from_seconds(in_range(place, text, seconds, least, most, "a number",
                               " (seconds, or with a unit: ms, s, m, h or d)"));
}

size_t read_bytes(std::string_view place, std::string_view text) {
  constexpr double kMostBytes = 0x1p62;
  const std::optional<double> bytes = quantity(text, kByteUnits);
  // "1.024" or "0.5" without a unit is more likely a mistake than a count of bytes.
  const bool is_fraction = bytes && quantity(text) && *bytes != std::floor(*bytes);
  if (!bytes || *bytes < 0 || is_fraction) {
    refuse(place, text, "a whole number of bytes, or a size such as 4K, 64M or 1.5G");
  }
  return static_cast<size_t>(std::min(*bytes, kMostBytes));
}

size_t read_choice(std::string_view place, std::string_view text,
                   const std::vector<std::string>& choices) {
  for (size_t i = 0; i < choices.size(); ++i) {
    if (lower(choices[i]) == lower(trim(text))) return i;
  }
  refuse(place, text, in_words(choices, "or"));
}

std::vector<int> read_index_list(std::string_view place, std::string_view text) {
  constexpr int kLimit = 1 << 16;
  std::optional<std::vector<int>> indices = parse_index_list(text, kLimit);
  if (!indices) refuse(place, text, "numbers and ranges, as in 0,4,8-11");
  return *std::move(indices);
}

std::pair<uint16_t, uint16_t> read_port_range(std::string_view place, std::string_view text) {
  const auto ends = split(text, "-:");
  if (ends.size() != 2) refuse(place, text, "LOW-HIGH, as in 20000-20100");
  const int64_t low = read_whole_number(place, ends[0], 1, UINT16_MAX);
  const int64_t high = read_whole_number(place, ends[1], low, UINT16_MAX);
  return {static_cast<uint16_t>(low), static_cast<uint16_t>(high)};
}

std::string in_words(const std::vector<std::string>& items, std::string_view conjunction) {
  if (items.size() < 2) return join(items, "");
  return sformat("{} {} {}", join({items.begin(), items.end() - 1}, ", "), conjunction,
                 items.back());
}

}  // namespace hvdrun
