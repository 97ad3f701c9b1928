#include "launcher/record/launcher_process.h"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "base/process_stat.h"
#include "base/text.h"

namespace hvdrun::record {
namespace {

double seconds_on(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

LauncherProcess this_machine() {
  utsname names{};
  ::uname(&names);
  struct stat space{};
  ::stat("/proc/self/ns/pid", &space);
  const std::string boot = read_file("/proc/sys/kernel/random/boot_id").value_or(names.nodename);
  return {names.nodename, std::string(trim(boot)), std::to_string(space.st_ino)};
}

}  // namespace

std::optional<LauncherProcess> LauncherProcess::find(int pid) {
  constexpr size_t kStartTimeField = 19;
  const std::vector<std::string> fields = process_stat_fields(pid);
  if (fields.size() <= kStartTimeField || fields[0] == "Z" || fields[0] == "X") return std::nullopt;
  LauncherProcess process = this_machine();
  process.pid = pid;
  process.start_ticks = parse_integer(fields[kStartTimeField]).value_or(0);
  return process;
}

bool LauncherProcess::is_local() const {
  const LauncherProcess here = this_machine();
  return boot_id == here.boot_id && pid_namespace == here.pid_namespace;
}

bool LauncherProcess::is_alive() const {
  if (pid <= 0 || !is_local()) return false;
  const auto now = find(pid);
  return now && now->start_ticks == start_ticks;
}

void LauncherProcess::send(int signal) const {
  // Old headers lack these numbers, which are the same on all architectures.
  constexpr long kPidfdSendSignal = 424;
  constexpr long kPidfdOpen = 434;
  // A pidfd that was opened before the check cannot lead to a later process. Kernels before 5.3
  // have none.
  const Fd handle(static_cast<int>(::syscall(kPidfdOpen, pid, 0)));
  if (!is_alive()) return;
  const long result =
      handle ? ::syscall(kPidfdSendSignal, handle.get(), signal, nullptr, 0) : ::kill(pid, signal);
  if (result != 0 && errno != ESRCH) throw_errno(sformat("cannot signal process {}", pid));
}

bool lost_in_reboot(const LauncherProcess& process, double last_seen) {
  const LauncherProcess here = this_machine();
  // Two machines may have one name, so the time is checked too.
  return process.host == here.host && process.boot_id != here.boot_id &&
         last_seen < wall_time() - seconds_on(CLOCK_BOOTTIME);
}

double wall_time() { return seconds_on(CLOCK_REALTIME); }

}  // namespace hvdrun::record
