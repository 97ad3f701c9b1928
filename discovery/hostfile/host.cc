#include "discovery/hostfile/host.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"

namespace hvdrun::discovery {
namespace {

bool has(const std::vector<int>& indices, int index) {
  return std::find(indices.begin(), indices.end(), index) != indices.end();
}

void require_present(const Host& host, const std::vector<int>& indices, int gpus_found,
                     const char* flag) {
  for (const int index : indices) {
    if (index < gpus_found) continue;
    throw InputError(
        sformat("{} names GPU {} of {}, which has {} GPU{}\n  GPUs count from 0; `hvdrun check` "
                "lists them.",
                flag, index, host.name, gpus_found, gpus_found == 1 ? "" : "s"));
  }
}

int slots_by_rule(const Host& host, int gpus, int cpus) {
  if (host.slot_rule == SlotRule::kCpus) return cpus;
  if (gpus > 0) return gpus;
  if (host.slot_rule == SlotRule::kGpus) {
    throw InputError(
        sformat("--nproc-per-node asks for a rank for each GPU, but {} has none\n  `hvdrun check` "
                "shows what each host has. To run without GPUs, give a number.",
                host.name));
  }
  return host.slot_rule == SlotRule::kGpusOrCpus ? cpus : host.slots_without_gpus;
}

}  // namespace

bool restricts_gpus(const Host& host) {
  return !host.only_gpus.empty() || !host.excluded_gpus.empty();
}

std::vector<int> usable_gpus(const Host& host, int gpus_found) {
  require_present(host, host.only_gpus, gpus_found, "--include");
  require_present(host, host.excluded_gpus, gpus_found, "--exclude");
  std::vector<int> usable;
  for (int index = 0; index < gpus_found; ++index) {
    const bool wanted = host.only_gpus.empty() || has(host.only_gpus, index);
    if (wanted && !has(host.excluded_gpus, index)) usable.push_back(index);
  }
  return usable;
}

int slot_count(const Host& host, int gpus_found, int cpus_found) {
  if (!restricts_gpus(host)) {
    return host.slots ? *host.slots : slots_by_rule(host, gpus_found, cpus_found);
  }
  const int usable = static_cast<int>(usable_gpus(host, gpus_found).size());
  return std::min(host.slots.value_or(usable), usable);
}

void set_ranks(Host& host, const RanksPerHost& ranks) {
  if (host.slots == 0) return;
  host.slots = ranks.count;
  host.slot_rule = ranks.rule;
}

void merge_into(Host& first, const Host& second) {
  if (second.slots) first.slots = std::min(first.slots.value_or(0) + *second.slots, kMaxSlots);
  if (!first.user) first.user = second.user;
  if (!first.port) first.port = second.port;
  first.only_gpus.insert(first.only_gpus.end(), second.only_gpus.begin(), second.only_gpus.end());
  first.excluded_gpus.insert(first.excluded_gpus.end(), second.excluded_gpus.begin(),
                             second.excluded_gpus.end());
}

}  // namespace hvdrun::discovery
