#include "launcher/transport/local/local.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <unistd.h>

#include "base/net.h"
#include "base/paths.h"
#include "base/text.h"
#include "discovery/schedulers/mpijob.h"
#include "launcher/protocol/account.h"
#include "launcher/protocol/environment.h"
#include "launcher/transport/carrier/child.h"

namespace hvdrun::transport {
namespace {

class LocalLink : public Link {
 public:
  LocalLink(EventLoop& loop, const std::string& agent_path) : child_(loop, {agent_path}) {}

  [[nodiscard]] int fd() const override { return child_.stream(); }
  [[nodiscard]] std::string kind() const override { return "local"; }
  [[nodiscard]] bool is_local() const override { return true; }
  [[nodiscard]] std::string diagnostics() override { return child_.stderr_tail(); }

 private:
  Child child_;
};

bool is_own_address(const std::string& host) {
  in_addr v4{};
  in6_addr v6{};
  const bool is_v4 = ::inet_pton(AF_INET, host.c_str(), &v4) == 1;
  if (!is_v4 && ::inet_pton(AF_INET6, host.c_str(), &v6) != 1) return false;
  if (is_v4 ? ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(&v6)) return true;

  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) return false;
  bool found = false;
  for (const ifaddrs* entry = list; entry && !found; entry = entry->ifa_next) {
    const sockaddr* address = entry->ifa_addr;
    if (!address || address->sa_family != (is_v4 ? AF_INET : AF_INET6)) continue;
    found =
        is_v4 ? reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr == v4.s_addr
              : IN6_ARE_ADDR_EQUAL(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, &v6);
  }
  ::freeifaddrs(list);
  return found;
}

}  // namespace

std::string default_agent_path() {
  const std::string self = own_executable();
  return self.substr(0, self.rfind('/') + 1) + "hvdrun-agent";
}

bool is_this_machine(const std::string& host) {
  const std::string own = net::own_host_name();
  const std::string name = lower(host);
  if (name == "localhost" || name == lower(own) || is_own_address(host)) return true;
  // An MPIJob's launcher may be listed as a worker before its name resolves.
  return name.starts_with(lower(own) + ".") &&
         discovery::is_mpijob_launcher(protocol::own_environment());
}

bool needs_no_login(const Destination& destination) {
  return destination.port == 0 &&
         (destination.user.empty() || destination.user == local_account().name);
}

std::unique_ptr<Link> start_local_agent(EventLoop& loop, const std::string& agent_path) {
  return std::make_unique<LocalLink>(loop, agent_path);
}

}  // namespace hvdrun::transport
