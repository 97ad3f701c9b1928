#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/net.h"
#include "launcher/agent/processes/process.h"

namespace hvdrun::agent {

/// Detects that a process of the job is trying to connect to a port of another host that lies
/// outside --port-range and that a firewall drops. Libraries such as NCCL and torch.distributed let
/// the kernel choose their ports, and would wait for minutes. Use it from the loop's thread.
class FirewallWatch {
 public:
  /// Sends protocol::Blocked once for each blocked address and port.
  FirewallWatch(EventLoop& loop, protocol::PortRange range, Send send);

  /// Only connections to addresses added here are watched. `open_port` is a port of that host
  /// within the range, which is probed to tell a firewall from a host that is down.
  void add_peer(const std::string& address, int open_port) { open_ports_[address] = open_port; }

 private:
  /// A remote port to which a connect() was pending at each of the last `polls` polls.
  struct Suspect {
    int polls = 0;
    std::string process;
    std::optional<net::Dial> open_probe;
    std::optional<net::Dial> neighbour_probe;
    std::optional<int> polls_when_host_answered;
    bool neighbour_answered = false;
  };
  using Target = std::pair<std::string, int>;

  void poll();
  void probe(const Target& target, Suspect& suspect);

  EventLoop& loop_;
  protocol::PortRange range_;
  Send send_;
  std::map<std::string, int> open_ports_;
  std::map<Target, Suspect> suspects_;
  std::set<Target> reported_;
  Timer timer_;
};

}  // namespace hvdrun::agent
