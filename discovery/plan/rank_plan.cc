#include "discovery/plan/rank_plan.h"

#include <algorithm>
#include <cstdint>

#include "base/error.h"
#include "base/format.h"

namespace hvdrun::discovery {
namespace {

std::string describe(const std::vector<HostSlots>& hosts) {
  constexpr size_t kShown = 8;
  std::string text;
  for (size_t i = 0; i < std::min(hosts.size(), kShown); ++i) {
    text += sformat("{}{}: {}", i == 0 ? "" : ", ", hosts[i].name, hosts[i].slots);
  }
  if (hosts.size() > kShown) text += sformat(" and {} more hosts", hosts.size() - kShown);
  return hosts.empty() ? "no hosts" : text;
}

int job_size(const std::vector<HostSlots>& hosts, std::optional<int> num_proc,
             std::string_view source) {
  int64_t slots = 0;
  for (const HostSlots& host : hosts) slots += host.slots;
  if (slots == 0) {
    throw InputError(
        sformat("{} has no slots ({})\n  Give a host at least one slot.", source, describe(hosts)));
  }
  const int64_t size = num_proc ? *num_proc : slots;
  if (size > slots) {
    throw InputError(
        sformat("cannot place {} ranks: {} has {} slot{} ({})\n  Add hosts or slots, or run with "
                "-np {}.",
                size, source, slots, slots == 1 ? "" : "s", describe(hosts), slots));
  }
  if (size > kMaxRanks) {
    throw InputError(
        sformat("a job of {} ranks is over the limit of {}\n  Check the slot counts in {}.", size,
                kMaxRanks, source));
  }
  return static_cast<int>(size);
}

}  // namespace

RankPlan plan_ranks(const std::vector<HostSlots>& hosts, std::optional<int> num_proc,
                    std::string_view source) {
  const int size = job_size(hosts, num_proc, source);
  RankPlan plan;
  std::vector<int> hosts_with_local_rank;
  int rank = 0;
  for (int host = 0; rank < size; ++host) {
    const int local_size = std::min(hosts[host].slots, size - rank);
    hosts_with_local_rank.resize(std::max<size_t>(hosts_with_local_rank.size(), local_size));
    for (int local_rank = 0; local_rank < local_size; ++local_rank) {
      plan.push_back({.host = host,
                      .rank = rank++,
                      .size = size,
                      .local_rank = local_rank,
                      .local_size = local_size,
                      .cross_rank = hosts_with_local_rank[local_rank]++});
    }
  }
  for (Placement& place : plan) place.cross_size = hosts_with_local_rank[place.local_rank];
  return plan;
}

}  // namespace hvdrun::discovery
