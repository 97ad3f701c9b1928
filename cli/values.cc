#include "cli/values.h"

#include <charconv>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"

namespace hvdrun::cli {
namespace {

std::string bounds(double least, double most) {
  constexpr double kUnbounded = 1e9;
  return most >= kUnbounded ? sformat("{} or more", least) : sformat("{} to {}", least, most);
}

}  // namespace

int whole_number(std::string_view text, std::string_view place, int least, int most) {
  const auto value = typed_integer(text);
  if (value && *value >= least && *value <= most) return static_cast<int>(*value);
  if (value && *value > most) {
    throw InputError(sformat("{}: {} is over the limit of {}", place, *value, most));
  }
  throw InputError(sformat("{}: expected a whole number, {}, not {}", place, bounds(least, most),
                           in_quotes(text)));
}

double real_number(std::string_view text, std::string_view place, double least, double most) {
  std::string digits(trim(text));
  if (digits.starts_with('+')) digits.erase(0, 1);
  const char* const end = digits.data() + digits.size();
  double value = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  const bool is_number = error == std::errc() && stop == end;
  if (is_number && value >= least && value <= most) return value;
  if (is_number && value > most) {
    throw InputError(sformat("{}: {} is over the limit of {}", place, value, most));
  }
  throw InputError(
      sformat("{}: expected a number, {}, not {}", place, bounds(least, most), in_quotes(text)));
}

Duration seconds(std::string_view text, std::string_view place, double least) {
  return from_seconds(real_number(text, place, least, 1e9));
}

bool truth(std::string_view text, std::string_view place) {
  const std::string word = lower(trim(text));
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  throw InputError(sformat("{}: expected true or false, not {}", place, in_quotes(text)));
}

size_t one_of(std::string_view text, std::string_view place,
              const std::vector<std::string>& choices) {
  for (size_t i = 0; i < choices.size(); ++i) {
    if (lower(choices[i]) == lower(trim(text))) return i;
  }
  throw InputError(
      sformat("{}: expected {}, not {}", place, in_words(choices, "or"), in_quotes(text)));
}

std::string in_words(const std::vector<std::string>& items, std::string_view conjunction) {
  if (items.size() < 2) return join(items, "");
  return sformat("{} {} {}", join({items.begin(), items.end() - 1}, ", "), conjunction,
                 items.back());
}

}  // namespace hvdrun::cli
