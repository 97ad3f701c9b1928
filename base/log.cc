#include "base/log.h"

#include <strings.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <ctime>
#include <string>

#include "base/fd.h"
#include "base/message_file.h"

namespace hvdrun {
namespace {

std::atomic<LogLevel> log_threshold{LogLevel::kWarning};
std::atomic<bool> log_with_time{false};

std::string local_time() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  tm parts{};
  ::localtime_r(&now.tv_sec, &parts);
  char text[32];
  std::strftime(text, sizeof text, "%F %T", &parts);
  return sformat("[{}.{:06}] ", std::string_view(text), now.tv_nsec / 1000);
}

}  // namespace

std::optional<LogLevel> parse_log_level(std::string_view name) {
  constexpr std::array kNames{"trace", "debug", "info", "warning", "error", "fatal"};
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (::strcasecmp(std::string(name).c_str(), kNames[i]) == 0) return static_cast<LogLevel>(i);
  }
  return std::nullopt;
}

void configure_log(LogLevel threshold, bool with_time) {
  log_threshold = threshold;
  log_with_time = with_time;
}

bool log_enabled(LogLevel level) { return level >= log_threshold.load(std::memory_order_relaxed); }

void log_line(LogLevel level, std::string_view message) {
  if (!log_enabled(level)) return;
  const std::string line = sformat("{}hvdrun: {}{}\n", log_with_time ? local_time() : "",
                                   level == LogLevel::kWarning ? "warning: " : "", message);
  save_message(line);
  write_all(STDERR_FILENO, line);
}

}  // namespace hvdrun
