#include "launcher/agent/processes/descendants.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <thread>

#include "base/fd.h"
#include "base/format.h"
#include "base/process_stat.h"
#include "base/text.h"
#include "device_probe/system_files.h"

namespace hvdrun::agent {

std::optional<ProcessEntry> find_process(pid_t pid) {
  // "pid (name) state parent group session ...", where the name may hold anything.
  constexpr size_t kThreadsField = 17;
  const std::vector<std::string> fields = process_stat_fields(pid);
  if (fields.size() <= kThreadsField) return std::nullopt;
  const auto number = [&](size_t at) {
    return static_cast<int>(parse_integer(fields[at]).value_or(0));
  };
  // A process whose main thread has exited shows as a zombie while its other threads run.
  return ProcessEntry{.pid = pid,
                      .parent = number(1),
                      .session = number(3),
                      .suspended = fields[0] == "T",
                      .ended = fields[0] == "Z" && number(kThreadsField) <= 1};
}

std::vector<ProcessEntry> list_processes() {
  std::vector<ProcessEntry> processes;
  for (const std::string& name : device_probe::SystemFiles().list("/proc")) {
    const auto pid = parse_integer(name);
    const auto entry = pid ? find_process(static_cast<pid_t>(*pid)) : std::nullopt;
    if (entry) processes.push_back(*entry);
  }
  return processes;
}

std::vector<ProcessEntry> descendants_of(pid_t root) {
  return descendants_among(list_processes(), root);
}

std::vector<ProcessEntry> descendants_among(const std::vector<ProcessEntry>& all, pid_t root) {
  std::map<pid_t, std::vector<ProcessEntry>> children;
  for (const ProcessEntry& entry : all) children[entry.parent].push_back(entry);
  std::vector<ProcessEntry> found = std::exchange(children[root], {});
  for (size_t i = 0; i < found.size(); ++i) {
    const std::vector<ProcessEntry> next = std::exchange(children[found[i].pid], {});
    found.insert(found.end(), next.begin(), next.end());
  }
  return found;
}

std::vector<ProcessEntry> processes_of_rank(const std::vector<ProcessEntry>& all, pid_t leader,
                                            std::set<pid_t> known) {
  known.insert(leader);  // A child that has only just been forked has no session of its own yet.
  std::vector<ProcessEntry> found;
  for (const ProcessEntry& entry : all) {
    const bool belongs =
        entry.session == leader || known.contains(entry.pid) || known.contains(entry.parent);
    if (!belongs) continue;
    known.insert(entry.pid);
    if (!entry.ended) found.push_back(entry);
  }
  return found;
}

void signal_descendants(int signal) {
  for (const ProcessEntry& entry : descendants_of(::getpid())) ::kill(entry.pid, signal);
}

void kill_descendants(Duration wait_limit) {
  for (const TimePoint give_up = Clock::now() + wait_limit; Clock::now() < give_up;) {
    pid_t reaped = 0;
    while ((reaped = ::waitpid(-1, nullptr, WNOHANG)) > 0) continue;
    if (reaped < 0) return;
    signal_descendants(SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace hvdrun::agent
