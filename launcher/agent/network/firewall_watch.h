#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/net.h"
#include "launcher/agent/processes/process.h"

namespace hvdrun::agent {

/// Notices when a process of the job waits for a port of another host that lies outside
/// --port-range, and that a firewall drops. Libraries such as NCCL and torch.distributed let the
/// kernel choose their ports, and would wait for minutes. Use it from the loop's thread.
class FirewallWatch {
 public:
  /// It sends protocol::Blocked, once for each port of a host.
  FirewallWatch(EventLoop& loop, protocol::PortRange range, Send send);

  /// Only connections to the job's hosts are watched. `open_port` lies within the range.
  void add_peer(const std::string& address, int open_port) { open_ports_[address] = open_port; }

 private:
  /// A port that has left a connect unanswered at each of the last polls.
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
