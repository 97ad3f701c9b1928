#include "launcher/stall/collectives.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/text.h"
#include "launcher/stall/activity.h"

namespace hvdrun::launcher::stall {
namespace {

using protocol::Collective;
using protocol::GroupProgress;

/// Others, such as gather and all_to_all, may have different inputs on different ranks.
bool needs_equal_inputs(const std::string& operation) {
  const auto has = [&](std::string_view part) { return contains(operation, part); };
  if (has("sparse") || has("coalesced") || has("_oop") || has("barrier")) return false;
  return has("reduce") || has("broadcast") || has("all_gather") || has("allgather");
}

/// Shapes may differ if the numbers of elements agree, since the back ends send flat buffers.
std::vector<uint64_t> element_counts(const Collective& collective) {
  std::vector<uint64_t> counts;
  for (const std::vector<int64_t>& shape : collective.input_shapes) {
    uint64_t& count = counts.emplace_back(1);
    for (const int64_t extent : shape) count *= static_cast<uint64_t>(extent);
  }
  return counts;
}

bool match(const Collective& a, const Collective& b) {
  if (a.operation != b.operation) return false;
  return !needs_equal_inputs(a.operation) ||
         (a.input_types == b.input_types && element_counts(a) == element_counts(b));
}

/// One member's collectives in one group, by sequence number. A coalesced call has several entries
/// with one number, of which the last stands for the call.
using Record = std::map<int64_t, const Collective*>;

struct GroupRecords {
  const GroupProgress* group = nullptr;
  std::map<int, Record> by_rank;
};

bool is_same_group(const GroupProgress& a, const GroupProgress& b) {
  return a.name == b.name && a.ranks == b.ranks;
}

std::vector<GroupRecords> gather_records(const Inspection& inspection) {
  std::map<std::pair<std::string, std::vector<int>>, GroupRecords> groups;
  for (int rank = 0; rank < std::ssize(inspection); ++rank) {
    if (!inspection[rank].snapshot) continue;
    for (const GroupProgress& group : inspection[rank].snapshot->groups) {
      // Ranks that run independent jobs each have a group of one, all with the same name.
      if (group.ranks.size() == 1) continue;
      GroupRecords& records = groups[{group.name, group.ranks}];
      records.group = &group;
      for (const Collective& entry : group.latest) {
        if (!entry.point_to_point) records.by_rank[rank][entry.sequence] = &entry;
      }
    }
  }
  std::vector<GroupRecords> list;
  list.reserve(groups.size());
  for (auto& [key, records] : groups) list.push_back(std::move(records));
  return list;
}

bool is_habitual(const Record& record, int64_t sequence) {
  if (!record.contains(sequence - 1)) return false;
  return std::ranges::any_of(record, [&](const auto& entry) {
    const auto& [earlier, collective] = entry;
    return earlier < sequence && record.contains(earlier - 1) &&
           match(*collective, *record.at(sequence)) &&
           match(*record.at(earlier - 1), *record.at(sequence - 1));
  });
}

/// All of a group's divergences, the earliest first.
std::vector<Divergence> compare(const GroupRecords& records) {
  std::map<int64_t, std::vector<Divergence::Variant>> by_sequence;
  for (const auto& [rank, record] : records.by_rank) {
    for (const auto& [sequence, collective] : record) {
      std::vector<Divergence::Variant>& variants = by_sequence[sequence];
      auto same = variants.begin();
      while (same != variants.end() && !match(*same->collective, *collective)) ++same;
      Divergence::Variant& variant = same != variants.end() ? *same : variants.emplace_back();
      if (variant.ranks.empty()) variant.collective = collective;
      variant.ranks.push_back(rank);
      variant.finished_anywhere |= collective->finished;
    }
  }
  std::vector<Divergence> found;
  for (auto& [sequence, variants] : by_sequence) {
    if (variants.size() < 2) continue;
    for (Divergence::Variant& variant : variants) {
      variant.is_habitual = is_habitual(records.by_rank.at(variant.ranks.front()), sequence);
    }
    std::ranges::sort(variants, {}, [](const Divergence::Variant& variant) {
      return std::tuple(variant.ranks.size(), variant.is_habitual, variant.ranks.front());
    });
    found.push_back({records.group, std::move(variants)});
  }
  return found;
}

bool is_blocked_by_mismatch(const Inspection& inspection) {
  for (const GroupRecords& records : gather_records(inspection)) {
    for (const Divergence& divergence : compare(records)) {
      if (std::ranges::none_of(divergence.variants, &Divergence::Variant::finished_anywhere)) {
        return true;
      }
    }
  }
  return false;
}

/// Whether the rank's only caller is blocked, and each of its open collectives lacks a member.
bool waits_only_for_absent_ranks(const protocol::RankSnapshot& snapshot,
                                 const Inspection& inspection) {
  const Activity activity = activity_of(snapshot, true);
  if (activity.task != ActivityKind::kCollective || activity.is_send_or_receive() ||
      has_other_caller(snapshot)) {
    return false;
  }
  bool has_open_collective = false;
  for (const GroupProgress& group : snapshot.groups) {
    if (!has_unfinished(group)) continue;
    const Collective* const open = oldest_unfinished(group);
    if (!open || ranks_missing_from(*open, group, inspection).empty()) return false;
    has_open_collective = true;
  }
  return has_open_collective;
}

}  // namespace

bool Divergence::has_odd_variant() const {
  return variants[0].ranks.size() < variants[1].ranks.size() ||
         (!variants[0].is_habitual && variants[1].is_habitual);
}

std::vector<Divergence> find_divergences(const Inspection& inspection) {
  std::vector<Divergence> earliest;
  for (const GroupRecords& records : gather_records(inspection)) {
    std::vector<Divergence> all = compare(records);
    if (!all.empty()) earliest.push_back(std::move(all.front()));
  }
  return earliest;
}

const Collective* oldest_unfinished(const GroupProgress& group) {
  if (!has_unfinished(group)) return nullptr;
  const auto found = std::ranges::find(group.latest, false, &Collective::finished);
  return found == group.latest.end() ? nullptr : &*found;
}

std::vector<int> ranks_missing_from(const Collective& collective, const GroupProgress& group,
                                    const Inspection& inspection) {
  const auto is_missing = [&](int rank) {
    if (rank < 0 || rank >= std::ssize(inspection) || !inspection[rank].snapshot) return false;
    const std::vector<GroupProgress>& groups = inspection[rank].snapshot->groups;
    const auto own = std::ranges::find_if(
        groups, [&](const GroupProgress& other) { return is_same_group(other, group); });
    // The recorder knows of a group once the rank has used it.
    if (own == groups.end()) return !groups.empty();
    const auto last = std::find_if(own->latest.rbegin(), own->latest.rend(),
                                   [](const Collective& entry) { return !entry.point_to_point; });
    return last == own->latest.rend() ? own->started < group.started
                                      : last->sequence < collective.sequence;
  };
  std::vector<int> missing;
  if (collective.point_to_point) return missing;
  const size_t size = group.ranks.empty() ? inspection.size() : group.ranks.size();
  for (size_t i = 0; i < size; ++i) {
    const int rank = group.ranks.empty() ? static_cast<int>(i) : group.ranks[i];
    if (is_missing(rank)) missing.push_back(rank);
  }
  return missing;
}

bool is_certain_deadlock(const Inspection& inspection) {
  return is_blocked_by_mismatch(inspection) ||
         std::ranges::all_of(inspection, [&](const InspectedRank& rank) {
           return rank.snapshot && waits_only_for_absent_ranks(*rank.snapshot, inspection);
         });
}

}  // namespace hvdrun::launcher::stall
