#include "launcher/agent/processes/out_of_memory.h"

#include <cstdlib>
#include <string>

#include "base/fd.h"

namespace hvdrun::agent {
namespace {

/// What follows `label` on the first line that holds it.
std::optional<std::string> after(const std::string& path, const std::string& label) {
  const std::string text = "\n" + read_file(path).value_or("");
  const size_t found = text.find(label);
  if (found == std::string::npos) return std::nullopt;
  const size_t start = found + label.size();
  return text.substr(start, text.find('\n', start) - start);
}

}  // namespace

uint64_t out_of_memory_kills() {
  const std::string label = "\noom_kill ";
  std::optional<std::string> count;
  if (const auto group = after("/proc/self/cgroup", ":memory:")) {
    count = after("/sys/fs/cgroup/memory" + *group + "/memory.oom_control", label);
    // A container sees its own group at the root.
    if (!count) count = after("/sys/fs/cgroup/memory/memory.oom_control", label);
  } else if (const auto unified = after("/proc/self/cgroup", "\n0::")) {
    count = after("/sys/fs/cgroup" + *unified + "/memory.events", label);
  }
  if (!count) count = after("/proc/vmstat", label);
  return count ? std::strtoull(count->c_str(), nullptr, 10) : 0;
}

}  // namespace hvdrun::agent
