// Readers for environment variables. An unset or empty variable yields nullopt. An invalid value
// throws InputError, which names the variable and its allowed values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/clock.h"

namespace hvdrun::runtime {

std::optional<std::string> variable(const char* name);

/// Accepts 1, true, yes or on, and 0, false, no or off, ignoring case.
std::optional<bool> switch_variable(const char* name);

/// A whole number, 0 or more.
std::optional<int64_t> number_variable(const char* name);

/// Seconds, or a number with a unit: 90, 0.5, 500ms, 30s, 5m, 1h.
std::optional<Duration> duration_variable(const char* name);

}  // namespace hvdrun::runtime
