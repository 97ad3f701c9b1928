#include "cli/options/values.h"

#include <charconv>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"

namespace hvdrun::cli {
namespace {

/// A limit this high is only there to keep a value in its type, so messages leave it out.
constexpr double kUnbounded = 1e9;

template <typename T>
T in_range(std::optional<T> number, const Value& value, std::string_view kind, T least, T most) {
  if (number && *number >= least && *number <= most) return *number;
  if (number && *number > most) {
    throw InputError(sformat("{}: {} is over the limit of {}", value.place, *number, most));
  }
  const std::string bounds =
      most >= kUnbounded ? sformat("{} or more", least) : sformat("{} to {}", least, most);
  throw InputError(
      sformat("{}: expected {}, {}, not {}", value.place, kind, bounds, in_quotes(value.text)));
}

std::optional<double> typed_real(std::string_view text) {
  std::string digits(trim(text));
  if (digits.starts_with('+')) digits.erase(0, 1);
  const char* const end = digits.data() + digits.size();
  double number = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

}  // namespace

Type<std::string> text(std::string name) {
  return {std::move(name), [](const Value& value) { return std::string(value.text); }};
}

Type<int> whole_number(int least, int most, std::string name) {
  const auto read = [=](const Value& value) {
    return static_cast<int>(
        in_range<int64_t>(typed_integer(value.text), value, "a whole number", least, most));
  };
  return {std::move(name), read, [](int number) { return std::to_string(number); }};
}

Type<double> real_number(double least, double most) {
  return {"X", [=](const Value& value) {
            return in_range(typed_real(value.text), value, "a number", least, most);
          }};
}

Type<Duration> seconds(double least) {
  return {
      "SECONDS",
      [=](const Value& value) { return from_seconds(real_number(least, kUnbounded).read(value)); },
      [](Duration time) { return sformat("{}", to_seconds(time)); }};
}

Type<bool> truth() {
  return {"", [](const Value& value) {
            const std::string word = lower(trim(value.text));
            if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
            if (word == "false" || word == "no" || word == "off" || word == "0") return false;
            throw InputError(
                sformat("{}: expected true or false, not {}", value.place, in_quotes(value.text)));
          }};
}

size_t index_of(const Value& value, const std::vector<std::string>& choices) {
  for (size_t i = 0; i < choices.size(); ++i) {
    if (lower(choices[i]) == lower(trim(value.text))) return i;
  }
  throw InputError(sformat("{}: expected {}, not {}", value.place, in_words(choices, "or"),
                           in_quotes(value.text)));
}

std::string in_words(const std::vector<std::string>& items, std::string_view conjunction) {
  if (items.size() < 2) return join(items, "");
  return sformat("{} {} {}", join({items.begin(), items.end() - 1}, ", "), conjunction,
                 items.back());
}

}  // namespace hvdrun::cli
