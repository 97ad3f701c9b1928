#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/setting.h"

/// The types of the values that users give, and how they reach a field. Flags, config keys and
/// environment variables share them.
namespace hvdrun::cli {

/// A value as the user wrote it.
struct Value {
  std::string_view text;
  /// Where the value came from: a flag, a variable, or a file with its line and key. Error messages
  /// start with this.
  std::string_view place;
  bool from_config_file = false;
};

template <typename T>
struct Type {
  /// What the help calls a value of this type, such as "SECONDS".
  std::string name;
  /// Throws InputError that starts with the value's place.
  std::function<T(const Value&)> read;
  /// Formats a default value for the help. Null for types whose defaults are never shown.
  std::function<std::string(const T&)> show;
};

Type<std::string> text(std::string name);
Type<int> whole_number(int least, int most, std::string name = "N");
Type<double> real_number(double least, double most);
Type<Duration> seconds(double least);
/// Reads true, yes, on or 1, and false, no, off or 0, in any case.
Type<bool> truth();

template <typename T>
Type<T> one_of(std::string name, const std::vector<std::pair<std::string, T>>& choices) {
  std::vector<std::string> words(choices.size());
  std::ranges::transform(choices, words.begin(), &std::pair<std::string, T>::first);
  const auto show = [=](const T& given) {
    const auto found = std::ranges::find(choices, given, &std::pair<std::string, T>::second);
    return found == choices.end() ? "" : found->first;
  };
  return {std::move(name),
          [=](const Value& value) {
            return choices[read_choice(value.place, value.text, words)].second;
          },
          show};
}

/// Connects a flag to the field that it sets. The field must outlive the Binding.
struct Binding {
  /// A word for each value that the flag takes, such as "MIN MAX". Empty for a switch.
  std::string value_names;
  /// Gets the values of the flag's last use, or of every use if it is repeatable. A switch gets
  /// "true". Calling it again with the same values must change nothing.
  std::function<void(std::span<const Value>)> assign;
  bool repeatable = false;
  /// The field's value before any flag has set it.
  std::string default_text;
};

/// `field` is a T or a std::optional<T>.
template <typename Field, typename T>
Binding into(Field& field, const Type<T>& type) {
  Binding binding{type.name,
                  [&field, read = type.read](auto values) { field = read(values.back()); }};
  if constexpr (std::is_same_v<Field, T>) {
    if (type.show) binding.default_text = type.show(field);
  }
  return binding;
}

/// For a repeatable flag.
template <typename T>
Binding each_into(std::vector<T>& field, const Type<T>& type) {
  const auto assign = [&field, read = type.read](std::span<const Value> values) {
    field.clear();
    for (const Value& value : values) field.push_back(read(value));
  };
  return {type.name, assign, true};
}

/// For a switch that sets `field` to `meaning`. A false value, as from a config key, leaves `field`
/// unchanged.
template <typename T>
Binding sets(T& field, T meaning) {
  return {"", [&field, meaning](auto values) {
            if (truth().read(values.back())) field = meaning;
          }};
}

}  // namespace hvdrun::cli
