#include "discovery/hostfile/host_name.h"

#include <unistd.h>

#include <climits>

#include "base/text.h"

namespace hvdrun::discovery {

bool same_host_name(std::string_view first, std::string_view second) {
  const std::string one = lower(first) + ".";
  const std::string other = lower(second) + ".";
  return one.starts_with(other) || other.starts_with(one);
}

std::string own_host_name() {
  char own[HOST_NAME_MAX + 1] = {};
  ::gethostname(own, HOST_NAME_MAX);
  return own;
}

bool names_this_machine(std::string_view name) {
  return name == "localhost" || same_host_name(name, own_host_name());
}

}  // namespace hvdrun::discovery
