#include "launcher/agent/inspection/process_figures.h"

#include <unistd.h>

#include "base/format.h"
#include "base/process_stat.h"
#include "base/text.h"
#include "device_probe/system_files.h"
#include "launcher/agent/processes/recipients.h"
#include "launcher/protocol/environment.h"

namespace hvdrun::agent {
namespace {

// Positions among the fields that follow the name in /proc/PID/stat. See proc(5).
constexpr size_t kParent = 1;
constexpr size_t kFlags = 6;
constexpr size_t kFirstTime = 11;  // User and system time, then the same for reaped children.
constexpr size_t kResidentPages = 21;
constexpr int64_t kForkedWithoutExec = 0x40;

template <typename Fields>
int64_t number(const Fields& fields, size_t at) {
  return at < fields.size() ? parse_integer(fields[at]).value_or(0) : 0;
}

template <typename Fields>
double sum_of_times(const Fields& fields, size_t count) {
  int64_t ticks = 0;
  for (size_t i = 0; i < count; ++i) ticks += number(fields, kFirstTime + i);
  return static_cast<double>(ticks) / static_cast<double>(::sysconf(_SC_CLK_TCK));
}

}  // namespace

std::optional<ProcessFigures> read_process_figures(pid_t pid) {
  const std::vector<std::string> fields = process_stat_fields(pid);
  if (fields.size() <= kResidentPages) return std::nullopt;
  const device_probe::SystemFiles files(sformat("/proc/{}", pid));
  const std::string thread = files.text(sformat("/task/{}/stat", pid));
  const auto thread_fields = split(std::string_view(thread).substr(thread.rfind(')') + 1));
  // "rchar: N\nwchar: N\n...". They count read() and write(), but not the hook's send() and recv().
  const std::string io = files.text("/io");
  const auto io_words = split(io, " \n");
  const std::string wait_channel = files.text("/wchan");
  return ProcessFigures{
      .pid = pid,
      .parent = static_cast<pid_t>(number(fields, kParent)),
      .command = files.text("/comm"),
      .state = fields[0] == "t" ? 'T' : fields[0][0],  // "t" is stopped by a debugger.
      .wait_channel = wait_channel == "0" ? "" : wait_channel,
      .is_python = protocol::matches_any(files.link_name("/exe"), "python* platform-python*"),
      .is_shell = is_shell(pid),
      .is_fork = (number(fields, kFlags) & kForkedWithoutExec) != 0,
      .cpu_seconds = sum_of_times(fields, 4),
      .main_thread_cpu_seconds = sum_of_times(thread_fields, 2),
      .resident_bytes = static_cast<uint64_t>(number(fields, kResidentPages) * ::getpagesize()),
      .io_bytes = static_cast<uint64_t>(number(io_words, 1) + number(io_words, 3))};
}

}  // namespace hvdrun::agent
