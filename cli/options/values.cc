#include "cli/options/values.h"

#include "base/format.h"

namespace hvdrun::cli {

Type<std::string> text(std::string name) {
  return {std::move(name), [](const Value& value) { return std::string(value.text); }};
}

Type<int> whole_number(int least, int most, std::string name) {
  const auto read = [=](const Value& value) {
    return static_cast<int>(read_whole_number(value.place, value.text, least, most));
  };
  return {std::move(name), read, [](int number) { return std::to_string(number); }};
}

Type<double> real_number(double least, double most) {
  return {"X", [=](const Value& value) {
            return read_real_number(value.place, value.text, least, most);
          }};
}

Type<Duration> seconds(double least) {
  return {"SECONDS",
          [=](const Value& value) { return read_duration(value.place, value.text, least); },
          [](Duration time) { return sformat("{}", to_seconds(time)); }};
}

Type<bool> truth() {
  return {"", [](const Value& value) { return read_switch(value.place, value.text); }};
}

}  // namespace hvdrun::cli
