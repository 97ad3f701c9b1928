#include "launcher/protocol/limits.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/format.h"

namespace hvdrun::protocol {
namespace {

struct Resource {
  int number;
  const char* name;
  char flag;    // The option of bash's ulimit.
  rlim_t unit;  // The unit in which ulimit shows the limit.
  // A host that allows this much is never refused. The defaults of some limits follow the
  // distribution or the size of the memory, and so differ between healthy hosts.
  rlim_t ample;
};

constexpr Resource kResources[] = {{RLIMIT_NOFILE, "open files", 'n', 1, 65535},
                                   {RLIMIT_NPROC, "processes", 'u', 1, 4096},
                                   {RLIMIT_MEMLOCK, "locked memory", 'l', 1024, rlim_t{1} << 30},
                                   {RLIMIT_STACK, "stack size", 's', 1024, RLIM_INFINITY},
                                   {RLIMIT_DATA, "data size", 'd', 1024, RLIM_INFINITY},
                                   {RLIMIT_AS, "virtual memory", 'v', 1024, RLIM_INFINITY},
                                   {RLIMIT_FSIZE, "file size", 'f', 1024, RLIM_INFINITY},
                                   {RLIMIT_CPU, "CPU time", 't', 1, RLIM_INFINITY},
                                   {RLIMIT_CORE, "core file size", 'c', 1024, 0}};

rlimit limit_of(int number) {
  rlimit limit{};
  ::getrlimit(number, &limit);
  return limit;
}

std::string as_ulimit_shows(const Resource& resource, rlim_t value) {
  return value == RLIM_INFINITY ? "unlimited" : std::to_string(value / resource.unit);
}

}  // namespace

Limits own_limits() {
  Limits limits{.umask = ::umask(0)};
  ::umask(limits.umask);
  for (const Resource& resource : kResources) {
    limits.soft[resource.number] = limit_of(resource.number).rlim_cur;
  }
  return limits;
}

void adopt_limits(const Limits& launcher) {
  ::umask(launcher.umask);
  for (const auto& [number, wanted] : launcher.soft) {
    const rlimit own = limit_of(number);
    if (wanted <= own.rlim_cur && number != RLIMIT_CORE) continue;
    // Only a privileged process may raise its hard limit.
    const rlimit whole{wanted, std::max<rlim_t>(wanted, own.rlim_max)};
    const rlimit capped{own.rlim_max, own.rlim_max};
    if (::setrlimit(number, &whole) != 0) ::setrlimit(number, &capped);
  }
}

std::vector<std::string> limit_shortfalls(const Limits& launcher, bool has_rdma) {
  std::vector<std::string> lines;
  for (const Resource& resource : kResources) {
    const auto wanted = launcher.soft.find(resource.number);
    if (wanted == launcher.soft.end() || (resource.number == RLIMIT_MEMLOCK && !has_rdma)) continue;
    const rlim_t own = limit_of(resource.number).rlim_cur;
    if (own >= std::min<rlim_t>(wanted->second, resource.ample)) continue;
    lines.push_back(sformat("the hard limit on {} (ulimit -{}) is {}, but the launcher has {}",
                            resource.name, resource.flag, as_ulimit_shows(resource, own),
                            as_ulimit_shows(resource, wanted->second)));
  }
  return lines;
}

}  // namespace hvdrun::protocol
