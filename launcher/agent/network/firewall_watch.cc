#include "launcher/agent/network/firewall_watch.h"

#include "base/text.h"
#include "launcher/agent/network/pending_connects.h"

namespace hvdrun::agent {
namespace {

constexpr Duration kPollInterval = std::chrono::seconds(1);
/// Each stage leaves TCP time for two retries, so that one lost packet does not affect the result.
constexpr int kPollsPerStage = 4;

/// Uses this host's ephemeral port range, assuming that all hosts of a cluster have the same.
bool is_ephemeral(int port) {
  const std::string setting = read_file("/proc/sys/net/ipv4/ip_local_port_range").value_or("");
  const auto bounds = split(setting, " \t\n");
  return bounds.size() == 2 && parse_integer(bounds[0]) <= port && port <= parse_integer(bounds[1]);
}

}  // namespace

FirewallWatch::FirewallWatch(EventLoop& loop, protocol::PortRange range, Send send)
    : loop_(loop), range_(range), send_(std::move(send)), timer_(loop) {
  timer_.after(kPollInterval, [this] { poll(); });
}

void FirewallWatch::poll() {
  std::map<Target, ino_t> waiting;
  for (const PendingConnect& connect : list_pending_connects()) {
    const bool in_range = connect.port >= range_.low && connect.port <= range_.high;
    if (!in_range && open_ports_.contains(connect.address))
      waiting[{connect.address, connect.port}] = connect.inode;
  }
  std::erase_if(suspects_, [&](const auto& entry) { return !waiting.contains(entry.first); });

  for (const auto& [target, inode] : waiting) {
    Suspect& suspect = suspects_[target];
    if (++suspect.polls % kPollsPerStage == 0 && suspect.process.empty()) {
      suspect.process = descendant_with_socket(inode);
      if (!suspect.process.empty()) probe(target, suspect);
    }
    const auto since = suspect.polls_when_host_answered;
    if (!since || suspect.neighbour_answered || suspect.polls < *since + kPollsPerStage) continue;
    if (!reported_.insert(target).second) continue;
    send_(protocol::Blocked{suspect.process, target.first, target.second,
                            is_ephemeral(target.second)});
  }
  timer_.after(kPollInterval, [this] { poll(); });
}

// A host that is down leaves the open port unanswered too. If only the listener is too busy to
// accept, the port next to it does answer. A refusal counts as an answer.
void FirewallWatch::probe(const Target& target, Suspect& suspect) {
  const auto& [address, port] = target;
  const auto is_answer = [](int error) { return error == 0 || error == ECONNREFUSED; };
  const int neighbour = port + 1 == range_.low || port == UINT16_MAX ? port - 1 : port + 1;
  suspect.open_probe.emplace(loop_, std::vector{net::Endpoint{address, open_ports_.at(address)}},
                             [&suspect, is_answer](Fd, int error) {
                               if (is_answer(error))
                                 suspect.polls_when_host_answered = suspect.polls;
                             });
  suspect.neighbour_probe.emplace(
      loop_, std::vector{net::Endpoint{address, neighbour}},
      [&suspect, is_answer](Fd, int error) { suspect.neighbour_answered = is_answer(error); });
}

}  // namespace hvdrun::agent
