#include "launcher/agent/probe/proxy_bypass.h"

#include <algorithm>

#include "base/text.h"

namespace hvdrun::agent {
namespace {

void add_missing(std::string& list, const std::vector<std::string>& addresses) {
  for (const std::string& address : addresses) {
    const auto entries = split_copy(list, ", ");
    if (std::ranges::find(entries, address) != entries.end()) continue;
    list += (list.empty() ? "" : ",") + address;
  }
}

}  // namespace

void bypass_proxy(protocol::Environment& environment, const std::vector<std::string>& addresses) {
  const bool has_proxy = std::ranges::any_of(environment, [](const auto& entry) {
    return !entry.second.empty() &&
           protocol::matches_any(lower(entry.first), "http_proxy https_proxy all_proxy grpc_proxy");
  });
  if (!has_proxy || addresses.empty()) return;

  // no_proxy takes precedence over NO_PROXY, so a new no_proxy starts as a copy of NO_PROXY.
  const auto upper = environment.find("NO_PROXY");
  std::string& list =
      environment.try_emplace("no_proxy", upper != environment.end() ? upper->second : "")
          .first->second;
  // "*" means every host only while it stands alone, and never to gRPC.
  if (list == "*") {
    environment.try_emplace("no_grpc_proxy");
  } else {
    add_missing(list, addresses);
  }
  // gRPC reads this list instead, where it is set.
  if (const auto grpc = environment.find("no_grpc_proxy"); grpc != environment.end()) {
    add_missing(grpc->second, addresses);
  }
}

}  // namespace hvdrun::agent
