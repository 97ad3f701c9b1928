#include "device_probe/cores.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::device_probe {
namespace {

std::optional<double> quota_of(const SystemFiles& files, const std::string& folder) {
  std::vector<std::string> words = split_at(files.text(folder + "/cpu.max"), ' ');
  if (words.size() != 2) {
    words = {files.text(folder + "/cpu.cfs_quota_us"), files.text(folder + "/cpu.cfs_period_us")};
  }
  const int64_t quota = parse_integer(words[0]).value_or(0);
  const int64_t period = parse_integer(words[1]).value_or(0);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<double>(quota) / static_cast<double>(period);
}

}  // namespace

std::vector<int> allowed_cpus() {
  constexpr int kMostCpus = 8192;
  cpu_set_t sets[kMostCpus / CPU_SETSIZE] = {};
  std::vector<int> cpus;
  if (sched_getaffinity(0, sizeof sets, sets) != 0) return cpus;
  for (int cpu = 0; cpu < kMostCpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof sets, sets)) cpus.push_back(cpu);
  }
  return cpus;
}

std::optional<double> cpu_quota(const SystemFiles& files) {
  std::optional<double> lowest;
  for (const std::string& line : split_at(files.text("/proc/self/cgroup"), '\n')) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;

    // A container often has its own group mounted as the root, where this walk ends.
    const std::string mount = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    for (std::string group = line.substr(second + 1);; group.resize(group.rfind('/'))) {
      const auto quota = quota_of(files, mount + group);
      if (quota && (!lowest || *quota < *lowest)) lowest = quota;
      if (group.find('/') == std::string::npos) break;
    }
  }
  return lowest;
}

std::vector<std::vector<int>> group_by_core(const SystemFiles& files,
                                            const std::vector<int>& cpus) {
  std::map<std::pair<int64_t, int>, std::vector<int>> by_place;
  for (const int cpu : cpus) {
    const std::string folder = sformat("/sys/devices/system/cpu/cpu{}/topology/", cpu);
    const auto socket = parse_integer(files.text(folder + "physical_package_id"));
    const auto siblings = parse_cpu_list(files.text(folder + "thread_siblings_list"));
    by_place[{socket.value_or(0), siblings.empty() ? cpu : siblings[0]}].push_back(cpu);
  }
  std::vector<std::vector<int>> cores;
  cores.reserve(by_place.size());
  for (auto& [place, threads] : by_place) cores.push_back(std::move(threads));
  return cores;
}

int usable_cores(const SystemFiles& files) {
  const auto allowed = static_cast<double>(group_by_core(files, allowed_cpus()).size());
  const double quota = std::ceil(cpu_quota(files).value_or(allowed));
  return std::max(1, static_cast<int>(std::min(allowed, quota)));
}

}  // namespace hvdrun::device_probe
