#include "launcher/job/cpu_shares.h"

#include <algorithm>
#include <map>

namespace hvdrun::launcher {
namespace {

std::vector<CpuList> cores_among(const std::vector<CpuList>& cores, const CpuList& cpus) {
  std::vector<CpuList> among;
  for (const CpuList& core : cores) {
    if (std::ranges::find(cpus, core.front()) != cpus.end()) among.push_back(core);
  }
  return among.empty() ? cores : among;
}

std::vector<CpuList> single_threads(const std::vector<CpuList>& cores) {
  std::vector<CpuList> threads;
  for (const CpuList& core : cores) {
    for (const int cpu : core) threads.push_back({cpu});
  }
  return threads;
}

}  // namespace

std::vector<CpuList> share_cpus(const std::vector<CpuList>& cores,
                                const std::vector<CpuList>& nearby) {
  std::vector<CpuList> shares(nearby.size());
  if (cores.empty()) return shares;
  std::map<std::vector<CpuList>, std::vector<size_t>> ranks_by_pool;
  for (size_t rank = 0; rank < nearby.size(); ++rank) {
    ranks_by_pool[cores_among(cores, nearby[rank])].push_back(rank);
  }
  for (const auto& [pool, ranks] : ranks_by_pool) {
    const std::vector<CpuList> units = pool.size() >= ranks.size() ? pool : single_threads(pool);
    for (size_t i = 0; i < ranks.size(); ++i) {
      const size_t begin = i * units.size() / ranks.size();
      const size_t end = std::max(begin + 1, (i + 1) * units.size() / ranks.size());
      CpuList& share = shares[ranks[i]];
      for (size_t unit = begin; unit < end; ++unit) {
        share.insert(share.end(), units[unit].begin(), units[unit].end());
      }
      std::ranges::sort(share);
    }
  }
  return shares;
}

}  // namespace hvdrun::launcher
