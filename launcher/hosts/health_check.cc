#include "launcher/hosts/health_check.h"

#include "base/format.h"
#include "base/plain_text.h"
#include "base/text.h"
#include "launcher/protocol/signal_name.h"

namespace hvdrun::launcher {
namespace {

constexpr size_t kLinesShown = 20;

}  // namespace

protocol::CheckHealth health_check_of(const JobSpec& spec) {
  return {spec.restarts.health_check, to_seconds(spec.restarts.health_check_timeout)};
}

std::string health_problem(const JobSpec& spec, const protocol::HealthChecked& result) {
  std::string text;
  if (result.timed_out) {
    text = sformat("its health check did not finish within {:g} s, the --health-check-timeout",
                   to_seconds(spec.restarts.health_check_timeout));
  } else if (result.signal != 0) {
    text = "its health check was killed by " + protocol::signal_name(result.signal);
  } else if (result.code != 0) {
    text = sformat("its health check exited with code {}", result.code);
  } else {
    return "";
  }
  std::vector<std::string> lines;
  for (const std::string_view line : split(result.output, "\r\n")) {
    if (std::string plain = plain_text(line); !plain.empty()) lines.push_back(std::move(plain));
  }
  for (size_t i = lines.size() - std::min(lines.size(), kLinesShown); i < lines.size(); ++i) {
    text += sformat("\n    {}", lines[i]);
  }
  return text;
}

}  // namespace hvdrun::launcher
