// The allreduce of Collectives: within a host, between hosts, and level by level.

#include <algorithm>

#include "runtime/host/collectives.h"
#include "runtime/host/division.h"

namespace hvdrun::runtime {
namespace {

/// Between hosts, one step in which all swap whole tensors beats two steps with parts, while the
/// added bytes take less than a round trip. For two ranks it adds only arithmetic, which is cheap
/// while a tensor fits the cache.
bool swaps_wholes(size_t ranks, std::span<const Operand> tensors, size_t unit) {
  size_t bytes = 0;
  for (const Operand& tensor : tensors) {
    if (tensor.count * unit > (size_t{512} << 10)) return false;
    bytes += tensor.count * unit;
  }
  return bytes * (ranks - 1) * (ranks - 2) / ranks <= (size_t{128} << 10);
}

size_t bytes_of(std::span<const Operand> tensors, size_t unit) {
  size_t bytes = 0;
  for (const Operand& tensor : tensors) bytes += tensor.count * unit;
  return bytes;
}

void finish(std::span<const Operand> tensors, std::span<const Accumulator> accumulators) {
  for (size_t i = 0; i < tensors.size(); ++i) accumulators[i].finish(tensors[i].out);
}

}  // namespace

void Collectives::allreduce(const Members& members, std::span<const Operand> tensors,
                            const Reduction& reduction) {
  if (all_local(members)) {
    for (const Operand& tensor : tensors) reduce_locally(members, tensor, reduction);
    return;
  }
  const size_t unit = size_of(reduction.dtype);
  std::vector<Operand> segment;
  size_t room = kNetworkSegmentBytes / unit;
  for (const Operand& tensor : tensors) {
    for (size_t done = 0; done < tensor.count;) {
      const size_t count = std::min(room, tensor.count - done);
      segment.push_back({tensor.in + done * unit, tensor.out + done * unit, count});
      done += count;
      room -= count;
      if (room > 0) continue;
      reduce_segment(members, std::exchange(segment, {}), reduction);
      room = kNetworkSegmentBytes / unit;
    }
  }
  if (!segment.empty()) reduce_segment(members, segment, reduction);
}

void Collectives::reduce_locally(const Members& members, const Operand& tensor,
                                 const Reduction& reduction) {
  if (members.size() == 1) {
    return scale_into(tensor.out, tensor.in, tensor.count, reduction.dtype,
                      reduction.final_factor());
  }
  const Blocks in(tensor.in, shares(tensor.count, members.size(), members.size()),
                  size_of(reduction.dtype));
  const auto part = [&](size_t i) {
    return Part{members[i], in.at(i), tensor.out + in.offsets[i], in.bytes(i)};
  };
  const size_t self = index_in(members, rank_);
  std::vector<Part> others;
  for_others(members.size(), self, [&](size_t i) { others.push_back(part(i)); });
  fabric_.allreduce_locally(part(self), others, reduction);
}

/// Reduce-scatter within the group, allreduce each part with its owners in the other groups, and
/// allgather within the group. Where groups are uneven, the extra ranks own no part.
void Collectives::reduce_segment(const Members& members, std::span<const Operand> tensors,
                                 const Reduction& reduction) {
  const Groups& groups = groups_of(members);
  const Members& group = own_group(groups);
  const size_t self = index_in(group, rank_);
  const size_t unit = size_of(reduction.dtype);
  std::vector<Send> sends;
  std::vector<Accumulator> accumulators;
  if (groups.size() == 1 && swaps_wholes(group.size(), tensors, unit)) {
    for (const Operand& tensor : tensors) {
      accumulators.emplace_back(reduction, tensor.count * unit);
      for_others(group.size(), self,
                 [&](size_t i) { sends.push_back({group[i], tensor.in, tensor.count * unit}); });
    }
    reduce_remotely(group, tensors, sends, accumulators, unit);
    return finish(tensors, accumulators);
  }

  size_t owners = group.size();
  for (const Members& other : groups) owners = std::min(owners, other.size());
  const bool on_one_host = all_local(group);
  // The group's sums must outlast the step between groups, in case that overflows.
  const bool keeps_sums = groups.size() > 1 && reduction.averages_floats();
  std::byte* next_sum =
      keeps_sums ? partial_sums_.reserve(bytes_of(tensors, unit) / owners + tensors.size() * unit)
                 : nullptr;
  std::vector<Blocks> results;
  std::vector<Operand> within_group;
  std::vector<Operand> between_groups;
  for (const Operand& tensor : tensors) {
    const std::vector<int64_t> counts = shares(tensor.count, owners, group.size());
    const Blocks in(tensor.in, counts, unit);
    std::byte* const part = results.emplace_back(tensor.out, counts, unit).at(self);
    std::byte* const sum = keeps_sums ? std::exchange(next_sum, next_sum + in.bytes(self)) : part;
    Accumulator accumulator = on_one_host ? reduce_blocks(group, in, 0, sum, reduction)
                                          : Accumulator(reduction, in.bytes(self));
    if (!on_one_host) {
      for_others(group.size(), self,
                 [&](size_t i) { sends.push_back({group[i], in.at(i), in.bytes(i)}); });
    }
    if (counts[self] == 0) continue;
    accumulators.push_back(std::move(accumulator));
    within_group.push_back({in.at(self), sum, static_cast<size_t>(counts[self])});
    between_groups.push_back({sum, part, static_cast<size_t>(counts[self])});
  }
  if (!on_one_host) reduce_remotely(group, within_group, sends, accumulators, unit);

  if (groups.size() == 1) {
    finish(within_group, accumulators);
  } else if (!between_groups.empty()) {
    Members counterparts;
    for (const Members& other : groups) counterparts.push_back(other[self]);
    std::sort(counterparts.begin(), counterparts.end());
    if (keeps_sums) {
      average_between_groups(counterparts, between_groups, accumulators, reduction);
    } else {
      reduce_segment(counterparts, between_groups, reduction);
    }
  }
  share_blocks(group, results);
}

/// Adds the groups' sums in their own type. All counterparts get the same bits, so they agree on
/// which elements are not finite, and add up those again as wide sums.
void Collectives::average_between_groups(const Members& counterparts,
                                         std::span<const Operand> parts,
                                         std::span<const Accumulator> accumulators,
                                         const Reduction& reduction) {
  reduce_segment(
      counterparts, parts,
      {.dtype = reduction.dtype, .op = HVDRUN_SUM, .postscale = accumulators.front().factor()});
  std::vector<double> sums;
  for (size_t i = 0; i < parts.size(); ++i) {
    accumulators[i].divide(parts[i].out);
    accumulators[i].append_wide_sums(parts[i].in, parts[i].out, sums);
  }
  if (sums.empty()) return;
  auto* const data = reinterpret_cast<std::byte*>(sums.data());
  const Operand wide{data, data, sums.size()};
  allreduce(counterparts, {&wide, 1}, {HVDRUN_FLOAT64, HVDRUN_SUM});
  std::span<const double> totals = sums;
  for (size_t i = 0; i < parts.size(); ++i) totals = accumulators[i].repair(parts[i].out, totals);
}

/// Takes every other member's operands for `own` in exchange for `sends`, and combines them in the
/// members' order. Each of `own` has an accumulator.
void Collectives::reduce_remotely(const Members& group, std::span<const Operand> own,
                                  std::span<const Send> sends, std::span<Accumulator> accumulators,
                                  size_t unit) {
  const size_t self = index_in(group, rank_);
  const size_t total = bytes_of(own, unit);
  std::byte* const theirs = partner_.reserve(total * group.size());
  std::vector<Receive> receives;
  std::byte* first = theirs;
  for (const Operand& tensor : own) {
    for_others(group.size(), self, [&](size_t i) {
      receives.push_back({group[i], first + i * total, tensor.count * unit});
    });
    first += tensor.count * unit;
  }
  fabric_.exchange(sends, receives);

  first = theirs;
  for (size_t index = 0; index < own.size(); ++index) {
    const Operand& tensor = own[index];
    const auto operand = [&](size_t i) { return i == self ? tensor.in : first + i * total; };
    for (size_t i = 1; i < group.size(); ++i) {
      accumulators[index].combine(0, i + 1 == group.size() ? tensor.out : first,
                                  i == 1 ? operand(0) : first, operand(i), tensor.count * unit);
    }
    first += tensor.count * unit;
  }
}

}  // namespace hvdrun::runtime
