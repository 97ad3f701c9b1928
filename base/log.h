#pragma once

#include <optional>
#include <string_view>

#include "base/format.h"

namespace hvdrun {

enum class LogLevel { kTrace, kDebug, kInfo, kWarning, kError, kFatal };

/// Reads Horovod's level names, TRACE to FATAL, in any case.
std::optional<LogLevel> parse_log_level(std::string_view name);

/// Until this is called, the threshold is kWarning and lines have no timestamps.
void configure_log(LogLevel threshold, bool with_time);
bool log_enabled(LogLevel level);

/// Writes "hvdrun: [warning: ]<message>\n" to stderr in one write. Thread-safe.
void log_line(LogLevel level, std::string_view message);

template <typename... Args>
void log(LogLevel level, fmt::format_string<const Args&...> pattern, const Args&... args) {
  if (log_enabled(level)) log_line(level, vsformat(pattern, fmt::make_format_args(args...)));
}

}  // namespace hvdrun
