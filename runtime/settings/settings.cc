#include "runtime/settings/settings.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "contract/variables.h"
#include "device_probe/host_identity.h"

namespace hvdrun::runtime {
namespace {

std::vector<int64_t> numbers_in(const char* name, char separator, std::string_view expected) {
  const std::optional<std::string> text = variable(name);
  std::vector<int64_t> numbers;
  for (size_t start = 0; text && start <= text->size();) {
    const size_t end = std::min(text->find(separator, start), text->size());
    const auto [stop, error] =
        std::from_chars(text->data() + start, text->data() + end, numbers.emplace_back());
    if (error != std::errc() || stop != text->data() + end || numbers.back() < 0) {
      throw InputError(sformat("{} is '{}', but must be {}", name, *text, expected));
    }
    start = end + 1;
  }
  return numbers;
}

/// As in Horovod, a switch is a number, so that "true" means off.
bool is_on(const char* name, bool unset = false) {
  const std::optional<std::string> text = variable(name);
  return text ? std::strtol(text->c_str(), nullptr, 10) > 0 : unset;
}

std::string own_host_name() {
  char name[256] = {};
  ::gethostname(name, sizeof name - 1);
  return name;
}

Duration capped_seconds(int64_t seconds) {
  return std::chrono::seconds(std::min<int64_t>(seconds, INT32_MAX));
}

void read_stall_limits(Settings& settings) {
  const int64_t warning = number_variable("HOROVOD_STALL_CHECK_TIME_SECONDS").value_or(60);
  const std::optional<int64_t> shutdown = number_variable(contract::kStallLimitVariable);
  settings.stall_check = !is_on(contract::kNoStallCheckVariable);
  settings.stall_warning.reset();
  if (warning > 0) settings.stall_warning = capped_seconds(warning);
  if (!shutdown) return;
  settings.deadlock_shutdown =
      *shutdown > 0 ? std::optional(capped_seconds(*shutdown)) : std::nullopt;
  // An elastic job survives the loss of the rank, so the limit holds whatever the warning time is.
  if (*shutdown >= warning || variable(contract::kWorkerVariable)) {
    settings.stall_shutdown = settings.deadlock_shutdown;
  }
}

void read_port_range(Settings& settings) {
  constexpr std::string_view kExpected = "two ports such as 20000-20100";
  const std::vector<int64_t> ports = numbers_in(contract::kPortRangeVariable, '-', kExpected);
  if (ports.empty()) return;
  if (ports.size() != 2 || ports[0] > ports[1] || ports[1] > UINT16_MAX) {
    throw InputError(sformat("HVDRUN_PORT_RANGE must be {}", kExpected));
  }
  settings.ports.resize(ports[1] - ports[0] + 1);
  std::iota(settings.ports.begin(), settings.ports.end(), static_cast<int>(ports[0]));
}

}  // namespace

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<int64_t> number_variable(const char* name) {
  const std::vector<int64_t> numbers = numbers_in(name, '\0', "a whole number, 0 or more");
  if (numbers.empty()) return std::nullopt;
  return numbers[0];
}

Settings Settings::from_environment() {
  configure_log(
      parse_log_level(variable("HOROVOD_LOG_LEVEL").value_or("")).value_or(LogLevel::kWarning),
      !is_on("HOROVOD_LOG_HIDE_TIME"));
  Settings settings;
  settings.fusion_bytes =
      number_variable("HOROVOD_FUSION_THRESHOLD").value_or(settings.fusion_bytes);
  settings.inline_bytes = number_variable("HVDRUN_INLINE_BYTES").value_or(settings.inline_bytes);
  settings.shared_memory = is_on("HVDRUN_SHARED_MEMORY", true);
  settings.peer_timeout_seconds = static_cast<int>(std::clamp<int64_t>(
      number_variable("HVDRUN_PEER_TIMEOUT").value_or(settings.peer_timeout_seconds), 2, 86400));
  read_stall_limits(settings);
  settings.record_folder =
      variable("HVDRUN_RECORD_DIR").value_or(variable("TMPDIR").value_or("/tmp"));
  settings.timeline = variable("HOROVOD_TIMELINE").value_or("");
  settings.timeline_cycles = is_on("HOROVOD_TIMELINE_MARK_CYCLES");
  settings.mpi_threads = !is_on("HOROVOD_MPI_THREADS_DISABLE");
  for (const int64_t core : numbers_in("HOROVOD_THREAD_AFFINITY", ',', "a list of cores: 0,4,8")) {
    settings.thread_affinity.push_back(static_cast<int>(core));
  }
  settings.host_name = variable(contract::kHostNameVariable).value_or(own_host_name());
  settings.host_identity = device_probe::host_identity();
  settings.address = variable(contract::kAddressVariable).value_or("");
  settings.interface = variable(contract::kInterfaceVariable).value_or("");
  read_port_range(settings);
  return settings;
}

}  // namespace hvdrun::runtime
