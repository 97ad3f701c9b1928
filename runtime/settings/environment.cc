#include "runtime/settings/environment.h"

#include <cstdlib>

#include "base/setting.h"

namespace hvdrun::runtime {

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<bool> switch_variable(const char* name) {
  const std::optional<std::string> text = variable(name);
  return text ? std::optional(read_switch(name, *text)) : std::nullopt;
}

std::optional<int64_t> number_variable(const char* name) {
  const std::optional<std::string> text = variable(name);
  return text ? std::optional(read_whole_number(name, *text)) : std::nullopt;
}

std::optional<Duration> duration_variable(const char* name) {
  const std::optional<std::string> text = variable(name);
  return text ? std::optional(read_duration(name, *text)) : std::nullopt;
}

}  // namespace hvdrun::runtime
