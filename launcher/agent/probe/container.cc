#include "launcher/agent/probe/container.h"

#include <unistd.h>

#include <climits>
#include <csignal>
#include <map>
#include <set>
#include <thread>

#include "base/clock.h"
#include "base/fd.h"
#include "base/format.h"
#include "device_probe/system_files.h"
#include "launcher/agent/processes/descendants.h"
#include "launcher/agent/processes/keeper.h"

namespace hvdrun::agent {
namespace {

constexpr auto kLeftoverWaitLimit = std::chrono::seconds(5);

std::string name_of(pid_t pid) {
  return device_probe::SystemFiles().text(sformat("/proc/{}/comm", pid));
}

std::string link_of(pid_t pid, const char* name) {
  char target[PATH_MAX];
  const ssize_t size = ::readlink(sformat("/proc/{}/{}", pid, name).c_str(), target, sizeof target);
  return size > 0 ? std::string(target, size) : "";
}

/// Empty for a process of another container, which is visible if the PID namespace is shared.
protocol::Environment variables_of(pid_t pid) {
  if (link_of(pid, "ns/mnt") != link_of(::getpid(), "ns/mnt")) return {};
  return protocol::parse_environment(read_file(sformat("/proc/{}/environ", pid)).value_or(""));
}

/// 0 if there is none in this container.
pid_t parent_of_sshd() {
  std::map<pid_t, pid_t> parents;
  for (const ProcessEntry& entry : list_processes()) parents[entry.pid] = entry.parent;
  pid_t found = 0;
  for (pid_t pid = ::getppid(); pid > 0; pid = std::exchange(parents[pid], 0)) {
    if (name_of(pid).starts_with("sshd")) found = parents[pid];
  }
  return found;
}

std::set<pid_t> find_leftovers(const std::string& launcher_id) {
  std::set<pid_t> found;
  for (const ProcessEntry& entry : list_processes()) {
    const protocol::Environment variables = variables_of(entry.pid);
    const auto id = variables.find(protocol::kLauncherVariable);
    if (id == variables.end() || id->second == launcher_id) continue;
    found.insert(entry.pid);
    // Include the agent's keeper, which cleans up the processes that have unset the variable.
    if (name_of(entry.parent) == kAgentName) found.insert(entry.parent);
  }
  return found;
}

/// SIGHUP makes an agent stop its ranks, unless it is doing so already. Waits up to `grace`, since
/// the ranks may be saving.
void let_agents_stop(std::set<pid_t> leftovers, Duration grace) {
  std::erase_if(leftovers, [](pid_t pid) { return name_of(pid) != kAgentName; });
  for (const pid_t agent : leftovers) ::kill(agent, SIGHUP);
  const TimePoint give_up = Clock::now() + grace;
  while (!leftovers.empty() && Clock::now() < give_up) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::erase_if(leftovers, [](pid_t pid) { return link_of(pid, "ns/mnt").empty(); });
  }
}

}  // namespace

std::optional<Container> find_container() {
  for (const pid_t pid : {parent_of_sshd(), pid_t{1}}) {
    if (pid == 0 || name_of(pid).starts_with("sshd")) continue;
    Container container{variables_of(pid), link_of(pid, "cwd")};
    if (container.variables.contains("PATH")) return container;
  }
  return std::nullopt;
}

int end_leftovers(const std::string& launcher_id, Duration grace) {
  const std::set<pid_t> found = find_leftovers(launcher_id);
  let_agents_stop(found, grace);
  const TimePoint give_up = Clock::now() + kLeftoverWaitLimit;
  std::set<pid_t> killed;
  for (bool busy = true; busy && Clock::now() < give_up;) {
    busy = false;
    for (const pid_t pid : find_leftovers(launcher_id)) {
      ::kill(pid, SIGKILL);
      killed.insert(pid);
    }
    // A process holds its GPU and ports until its descriptors are closed.
    for (const pid_t pid : killed) busy |= !link_of(pid, "ns/mnt").empty();
    if (busy) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return static_cast<int>(found.size());
}

}  // namespace hvdrun::agent
