#include "discovery/hostfile/host_range.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "discovery/hostfile/host.h"

namespace hvdrun::discovery {
namespace {

constexpr size_t kLongestName = 253;
constexpr int kMostGroups = 8;

[[noreturn]] void malformed(std::string_view pattern, std::string_view why) {
  throw InputError(
      sformat("{} {}\n  Write a range as in gpu[01-16] or gpu[1-4,7].", in_quotes(pattern), why));
}

[[noreturn]] void too_many(std::string_view pattern) {
  throw InputError(sformat("{} stands for more than {} hosts\n  Check the ends of the range.",
                           in_quotes(pattern), kMaxHosts));
}

void check_length(std::string_view pattern, size_t length) {
  if (length <= kLongestName) return;
  throw InputError(
      sformat("{} is too long for a host name\n  List one host on each line.", in_quotes(pattern)));
}

std::vector<std::string> expand_group(std::string_view group, std::string_view pattern) {
  std::vector<std::string> numbers;
  for (const std::string_view piece : split(group, ",")) {
    const size_t dash = piece.find('-');
    const std::string_view low = trim(piece.substr(0, dash));
    const std::string_view high =
        dash == std::string_view::npos ? low : trim(piece.substr(dash + 1));
    if (!is_digits(low) || !is_digits(high)) malformed(pattern, "has no numbers in its brackets");
    const auto first = typed_integer(low);
    const auto last = typed_integer(high);
    if (!first || !last) too_many(pattern);
    if (*first > *last) malformed(pattern, "has a range that runs backwards");
    if (*last - *first >= kMaxHosts - static_cast<int64_t>(numbers.size())) too_many(pattern);
    for (int64_t number = *first; number <= *last; ++number) {
      numbers.push_back(sformat("{:0{}}", number, low.size()));
    }
  }
  if (numbers.empty()) malformed(pattern, "has empty brackets");
  return numbers;
}

}  // namespace

std::vector<std::string_view> split_outside_brackets(std::string_view text,
                                                     std::string_view separators) {
  std::vector<std::string_view> pieces;
  bool inside = false;
  size_t start = 0;
  for (size_t at = 0; at <= text.size(); ++at) {
    if (at == text.size() || (!inside && separators.find(text[at]) != std::string_view::npos)) {
      const std::string_view piece = trim(text.substr(start, at - start));
      if (!piece.empty()) pieces.push_back(piece);
      start = at + 1;
    } else if (text[at] == '[' || text[at] == ']') {
      inside = text[at] == '[';
    }
  }
  return pieces;
}

std::vector<std::string> expand_ranges(std::string_view pattern) {
  if (std::count(pattern.begin(), pattern.end(), '[') > kMostGroups) {
    malformed(pattern, "has too many brackets");
  }
  std::vector<std::string> names{""};
  for (std::string_view rest = pattern; !rest.empty();) {
    const std::string_view literal = rest.substr(0, rest.find('['));
    if (literal.find(']') != std::string_view::npos) malformed(pattern, "has a stray ']'");
    check_length(pattern, names.back().size() + literal.size());
    for (std::string& name : names) name += literal;
    rest.remove_prefix(literal.size());
    if (rest.empty()) break;

    const size_t close = rest.find(']');
    if (close == std::string_view::npos) malformed(pattern, "lacks a ']'");
    const std::vector<std::string> numbers = expand_group(rest.substr(1, close - 1), pattern);
    if (names.size() * numbers.size() > kMaxHosts) too_many(pattern);
    std::vector<std::string> longer;
    for (const std::string& name : names) {
      for (const std::string& number : numbers) longer.push_back(name + number);
    }
    names = std::move(longer);
    rest.remove_prefix(close + 1);
  }
  return names;
}

}  // namespace hvdrun::discovery
