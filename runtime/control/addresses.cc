#include "runtime/control/addresses.h"

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "base/format.h"
#include "base/net.h"
#include "device_probe/interfaces.h"
#include "runtime/control/socket.h"
#include "runtime/ops/failure.h"

namespace hvdrun::runtime {

using namespace std::chrono_literals;

bool is_loopback(std::string_view address) {
  return address.starts_with("127.") || address == "::1";
}

std::vector<std::string> own_addresses(const Settings& settings) {
  if (!settings.address.empty()) return {settings.address};
  std::vector<std::string> addresses;
  for (const bool ipv6 : {false, true}) {
    for (const device_probe::Interface& found : device_probe::list_interfaces()) {
      if (found.ipv6 != ipv6 || !found.up || found.link_local) continue;
      if (found.name == settings.interface) return {found.address};
      if (!found.loopback) addresses.push_back(found.address);
    }
  }
  if (!settings.interface.empty()) {
    throw InputError(
        sformat("HOROVOD_GLOO_IFACE is {}, but {} has no such interface with an address",
                settings.interface, settings.host_name));
  }
  return addresses;
}

Fd listen_for_ranks(const std::string& address, const std::vector<int>& ports) {
  if (ports.front() == 0) return listen_tcp(address, ports);
  // A rank of another job holds a port only for a moment. And when two ranks try one port at the
  // same time, the kernel may turn both down.
  for (const TimePoint deadline = Clock::now() + 1s;; std::this_thread::sleep_for(10ms)) {
    try {
      return listen_tcp(address, ports);
    } catch (const Error& error) {
      if (Clock::now() < deadline) continue;
      throw Error(sformat("{}\n  Give --port-range (HVDRUN_PORT_RANGE) ports that are free.",
                          error.what()));
    }
  }
}

Fd dial(std::vector<std::string> addresses, int port, bool same_host, const Settings& settings,
        const WaitLimit& wait_limit) {
  if (!same_host && addresses.size() > 1) {
    // Container bridges have the same address on every host.
    const std::vector<std::string> own = own_addresses({});
    std::erase_if(addresses, [&](const std::string& address) {
      return is_loopback(address) || std::ranges::find(own, address) != own.end();
    });
  }
  std::string failures;
  const TimePoint second_try = Clock::now() + 1s;
  for (const int seconds : {1, std::min(settings.peer_timeout_seconds - 1, 15)}) {
    // Pause before the retry, so that if the rank has died, the launcher notices that first.
    while (!failures.empty() && Clock::now() < second_try && wait_limit.lasts())
      std::this_thread::sleep_for(50ms);
    failures.clear();
    for (const std::string& address : addresses) {
      try {
        return connect_tcp(address, port, wait_limit.at_most(std::chrono::seconds(seconds)));
      } catch (const net::ConnectError& error) {
        failures += sformat("\n  {}: {}", address, error.what());
      }
    }
  }
  throw FailureError(
      {.kind = Failure::Kind::kUnreachable,
       .text = sformat("{} cannot reach its port {}{}", settings.host_name, port, failures)});
}

}  // namespace hvdrun::runtime
