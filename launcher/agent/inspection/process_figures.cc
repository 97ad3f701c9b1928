#include "launcher/agent/inspection/process_figures.h"

#include <unistd.h>

#include <algorithm>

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

int64_t number(const std::vector<std::string>& fields, size_t at) {
  return at < fields.size() ? parse_integer(fields[at]).value_or(0) : 0;
}

double sum_of_times(const std::vector<std::string>& fields, size_t count) {
  int64_t ticks = 0;
  for (size_t i = 0; i < count; ++i) ticks += number(fields, kFirstTime + i);
  return static_cast<double>(ticks) / static_cast<double>(::sysconf(_SC_CLK_TCK));
}

double thread_cpu_seconds(const device_probe::SystemFiles& files, pid_t thread) {
  const std::string stat = files.text(sformat("/task/{}/stat", thread));
  return sum_of_times(split_copy(std::string_view(stat).substr(stat.rfind(')') + 1), " "), 2);
}

/// From "rchar: N\nwchar: N\n...".
int64_t bytes_moved(const std::string& io) {
  const std::vector<std::string> words = split_copy(io, " \n");
  return number(words, 1) + number(words, 3);
}

}  // namespace

std::optional<ProcessFigures> read_process_figures(pid_t pid, std::optional<pid_t> hook_thread) {
  const device_probe::SystemFiles files(sformat("/proc/{}", pid));
  const double hook_seconds = hook_thread ? thread_cpu_seconds(files, *hook_thread) : 0;
  const int64_t hook_bytes =
      hook_thread ? bytes_moved(files.text(sformat("/task/{}/io", *hook_thread))) : 0;
  const std::vector<std::string> fields = process_stat_fields(pid);
  if (fields.size() <= kResidentPages) return std::nullopt;
  const std::string wait_channel = files.text("/wchan");
  const std::string command = files.text("/comm");
  const std::string program = files.link_name("/exe");  // Empty if we may not read the process.
  return ProcessFigures{
      .pid = pid,
      .parent = static_cast<pid_t>(number(fields, kParent)),
      .command = command,
      .state = fields[0] == "t" ? 'T' : fields[0][0],  // "t" is stopped by a debugger.
      .wait_channel = wait_channel == "0" ? "" : wait_channel,
      .is_python =
          protocol::matches_any(program.empty() ? command : program, "python* platform-python*"),
      .is_shell = is_shell(pid),
      .is_fork = (number(fields, kFlags) & kForkedWithoutExec) != 0,
      .cpu_seconds = std::max(0.0, sum_of_times(fields, 4) - hook_seconds),
      .main_thread_cpu_seconds = thread_cpu_seconds(files, pid),
      .resident_bytes = static_cast<uint64_t>(number(fields, kResidentPages) * ::getpagesize()),
      .io_bytes =
          static_cast<uint64_t>(std::max<int64_t>(0, bytes_moved(files.text("/io")) - hook_bytes))};
}

}  // namespace hvdrun::agent
