#include "launcher/join/joined_nodes.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "discovery/hostfile/host_filter.h"
#include "launcher/hosts/host_names.h"

namespace hvdrun::launcher {
namespace {

std::string node_count(const Hello& hello) {
  if (hello.min_copies == hello.max_copies) return std::to_string(hello.min_copies);
  return sformat("{}:{}", hello.min_copies, hello.max_copies);
}

}  // namespace

JoinedNodes::JoinedNodes(JoinOptions options, Hello leader)
    : options_(std::move(options)), leader_(leader.name), present_{leader_} {
  known_[leader_] = std::move(leader);
}

void JoinedNodes::require_fit(const Hello& hello) const {
  const Hello& leader = known_.at(leader_);
  if (node_count(hello) != node_count(leader)) {
    throw InputError(sformat("the copies of hvdrun disagree on --nnodes: {} on {}, but {} on {}",
                             node_count(leader), leader.name, node_count(hello), hello.name));
  }
  if (hello.command != leader.command) {
    // Only the place is named, since arguments may hold secrets.
    const auto differs = std::ranges::mismatch(hello.command, leader.command).in1;
    throw InputError(sformat(
        "the copies of hvdrun on {} and {} were given different commands, from word {} on\n  Give "
        "them the same one. A program can tell its node from GROUP_RANK, or from a variable.",
        leader.name, hello.name, differs - hello.command.begin() + 1));
  }
  for (const std::string& name : present_) {
    if (!hello.node_rank || known_.at(name).node_rank != hello.node_rank) continue;
    throw InputError(sformat("the copies of hvdrun on {} and {} both have node rank {}", name,
                             hello.name, *hello.node_rank));
  }
  if (size() >= options_.max_copies) {
    throw InputError(sformat("{} cannot join: the job has its {} already", hello.name,
                             count_of(size(), "node")));
  }
}

std::string JoinedNodes::add(Hello hello) {
  require_fit(hello);
  std::string name = hello.name;
  for (size_t use = 2; present_.contains(name); ++use) {
    name = distinct_name(hello.name, use);
  }
  present_.insert(name);
  known_[name] = std::move(hello);
  return name;
}

std::vector<discovery::Host> JoinedNodes::hosts() const {
  discovery::HostList list{.source = "the nodes that joined"};
  for (const auto& [name, hello] : known_) {
    list.hosts.push_back({.name = name,
                          .slots = hello.slots,
                          .slots_without_gpus = hello.slots_without_gpus,
                          .slot_rule = hello.slot_rule,
                          .role = hello.role});
  }
  std::ranges::stable_sort(list.hosts, {}, [this](const discovery::Host& host) {
    return std::pair(host.name != leader_, known_.at(host.name).node_rank);
  });
  if (!options_.include.empty()) discovery::include_hosts(list, options_.include);
  if (!options_.exclude.empty()) discovery::exclude_hosts(list, options_.exclude);
  std::erase_if(list.hosts, [this](const auto& host) { return !present_.contains(host.name); });
  return list.hosts;
}

std::string JoinedNodes::describe_missing() const {
  std::set<int> ranks;
  for (const std::string& name : present_) {
    if (const auto rank = known_.at(name).node_rank) ranks.insert(*rank);
  }
  if (std::ssize(ranks) < size()) {
    return sformat("{} beside {}", count_of(options_.max_copies - size(), "more node"),
                   short_list({present_.begin(), present_.end()}));
  }
  std::vector<std::string> missing;
  for (int rank = 0; rank < options_.max_copies; ++rank) {
    if (!ranks.contains(rank)) missing.push_back(std::to_string(rank));
  }
  return sformat("{}{} {}", options_.started_by_srun ? "Slurm's task" : "node rank",
                 missing.size() == 1 ? "" : "s", short_list(missing, 8));
}

}  // namespace hvdrun::launcher
