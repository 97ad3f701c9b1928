#include "discovery/hostfile/host_name.h"

#include "base/net.h"
#include "base/text.h"

namespace hvdrun::discovery {

bool same_host_name(std::string_view first, std::string_view second) {
  const std::string one = lower(first) + ".";
  const std::string other = lower(second) + ".";
  return one.starts_with(other) || other.starts_with(one);
}

bool names_this_machine(std::string_view name) {
  return name == "localhost" || same_host_name(name, net::own_host_name());
}

}  // namespace hvdrun::discovery
