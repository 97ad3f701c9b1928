#include "base/typed_text.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun {
namespace {

/// Insertions, deletions, changes and swaps of neighbours each count as one.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> before(b.size() + 1);
  std::vector<size_t> last(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    before.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], before[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

std::optional<int64_t> typed_integer(std::string_view text) {
  text = trim(text);
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  if (!is_digits(text) || text.size() > 18) return std::nullopt;
  int64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return negative ? -value : value;
}

std::optional<std::vector<int>> parse_index_list(std::string_view text, int limit) {
  std::vector<int> indices;
  for (const std::string_view piece : split(text, ", ")) {
    const size_t dash = piece.find('-');
    const auto first = typed_integer(piece.substr(0, dash));
    const auto last =
        dash == std::string_view::npos ? first : typed_integer(piece.substr(dash + 1));
    if (!first || !last || *first > *last || *last >= limit) return std::nullopt;
    if (indices.size() > static_cast<size_t>(limit)) return std::nullopt;
    for (int64_t index = *first; index <= *last; ++index) indices.push_back(index);
  }
  if (indices.empty()) return std::nullopt;
  return indices;
}

std::string in_quotes(std::string_view text) {
  constexpr size_t kShown = 60;
  std::string result = "'";
  for (const unsigned char c : text.substr(0, kShown)) {
    result += c < ' ' || c > '~' ? sformat("\\x{:02x}", c) : std::string(1, c);
  }
  return result + (text.size() > kShown ? "...'" : "'");
}

std::optional<std::string> closest(std::string_view word,
                                   const std::vector<std::string>& candidates) {
  if (word.size() > 256) return std::nullopt;
  const std::string typed = lower(word);
  std::optional<std::string> best;
  size_t best_distance = word.size() <= 4 ? 2 : 3;
  for (const std::string& candidate : candidates) {
    const size_t distance = edit_distance(typed, lower(candidate));
    if (distance >= best_distance) continue;
    best = candidate;
    best_distance = distance;
  }
  return best;
}

}  // namespace hvdrun
