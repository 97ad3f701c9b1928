// Any file gives an error, or hosts that are safe to pass on.

#include "base/error.h"
#include "discovery/hostfile/host_list.h"
#include "target.h"

using namespace hvdrun;
using namespace hvdrun::discovery;

namespace {

bool is_safe(const std::string& name) {
  return !name.empty() && name[0] != '-' &&
         name.find_first_of(" \t\r\n'\"`$;&|<>(){}*?") == std::string::npos;
}

void check(const HostList& list) {
  HVDRUN_CHECK(list.hosts.size() <= kMaxHosts);
  for (const Host& host : list.hosts) {
    HVDRUN_CHECK(is_safe(host.name) && is_safe(host.user.value_or("none")));
    HVDRUN_CHECK(host.slots.value_or(0) >= 0 && host.slots.value_or(0) <= kMaxSlots);
    HVDRUN_CHECK(host.port.value_or(22) >= 1 && host.port.value_or(22) <= 65535);
  }
}

}  // namespace

void fuzz(std::string_view input) {
  for (const auto parse : {parse_hostfile, parse_discovered_hosts}) {
    try {
      check(parse(input, "file"));
    } catch (const InputError& error) {
      HVDRUN_CHECK(std::string_view(error.what()).size() < 2000);
    }
  }
}
