#include "launcher/agent/processes/descendants.h"

#include <dirent.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "base/fd.h"
#include "base/format.h"

namespace hvdrun::agent {

std::vector<ProcessEntry> list_processes() {
  std::vector<ProcessEntry> processes;
  DIR* proc = ::opendir("/proc");
  if (!proc) return processes;
  while (const dirent* file = ::readdir(proc)) {
    ProcessEntry entry{.pid = static_cast<pid_t>(std::strtol(file->d_name, nullptr, 10))};
    if (entry.pid <= 0) continue;
    // "pid (name) state parent group ...", where the name may hold anything.
    const std::string stat = read_file(sformat("/proc/{}/stat", entry.pid)).value_or("");
    const size_t name_end = stat.rfind(')');
    if (name_end == std::string::npos || name_end + 4 > stat.size()) continue;
    char* next = nullptr;
    entry.parent = static_cast<pid_t>(std::strtol(stat.c_str() + name_end + 4, &next, 10));
    entry.group = static_cast<pid_t>(std::strtol(next, nullptr, 10));
    processes.push_back(entry);
  }
  ::closedir(proc);
  return processes;
}

std::vector<ProcessEntry> descendants_of(pid_t root) {
  std::map<pid_t, std::vector<ProcessEntry>> children;
  for (const ProcessEntry& entry : list_processes()) children[entry.parent].push_back(entry);
  std::vector<ProcessEntry> found = std::exchange(children[root], {});
  for (size_t i = 0; i < found.size(); ++i) {
    const std::vector<ProcessEntry> next = std::exchange(children[found[i].pid], {});
    found.insert(found.end(), next.begin(), next.end());
  }
  return found;
}

void signal_descendants(int signal) {
  for (const ProcessEntry& entry : descendants_of(::getpid())) ::kill(entry.pid, signal);
}

}  // namespace hvdrun::agent
