#include "discovery/plan/rank_plan.h"

#include <algorithm>
#include <cstdint>
#include <map>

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

RankPlan number_ranks(RankPlan plan) {
  std::map<int, int> on_host;
  std::map<int, int> with_local_rank;
  int size = 0;
  for (Placement& place : plan) {
    place.rank = size++;
    place.cross_rank = with_local_rank[place.local_rank]++;
    ++on_host[place.host];
  }
  for (Placement& place : plan) {
    place.size = size;
    place.local_size = on_host[place.host];
    place.cross_size = with_local_rank[place.local_rank];
  }
  return plan;
}

RankPlan plan_ranks(const std::vector<HostSlots>& hosts, std::optional<int> num_proc,
                    std::string_view source) {
  const int size = job_size(hosts, num_proc, source);
  RankPlan plan;
  for (int host = 0; std::ssize(plan) < size; ++host) {
    for (int slot = 0; slot < hosts[host].slots && std::ssize(plan) < size; ++slot) {
      plan.push_back({.host = host, .local_rank = slot});
    }
  }
  return number_ranks(std::move(plan));
}

}  // namespace hvdrun::discovery
