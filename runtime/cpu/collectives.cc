#include "runtime/cpu/collectives.h"

#include <algorithm>

#include "runtime/cpu/division.h"

namespace hvdrun::runtime {
namespace {

/// From this size on, a broadcast's root sends each part once, rather than the whole tensor to
/// every rank.
constexpr size_t kScatterBytes = size_t{256} << 10;

/// Between hosts, exchanging whole tensors in one step beats exchanging parts in two steps, as long
/// as the extra bytes take less than a round trip. For two ranks it adds only arithmetic, which is
/// cheap while a tensor fits the cache.
bool swaps_wholes(size_t ranks, std::span<const Operand> tensors, size_t unit) {
  size_t bytes = 0;
  for (const Operand& tensor : tensors) {
    if (tensor.count * unit > (size_t{1} << 20)) return false;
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

Blocks::Blocks(const void* memory, std::span<const int64_t> counts, size_t unit_bytes)
    : data(static_cast<std::byte*>(const_cast<void*>(memory))), offsets(counts.size() + 1) {
  for (size_t i = 0; i < counts.size(); ++i) offsets[i + 1] = offsets[i] + counts[i] * unit_bytes;
}

bool Collectives::all_local(const Members& members) const {
  return std::all_of(members.begin(), members.end(),
                     [&](int rank) { return rank == rank_ || fabric_.is_local(rank); });
}

Collectives::Groups Collectives::by_host(const Members& members) const {
  std::map<int, Members> hosts;
  for (const int rank : members) hosts[roster_.host_of[rank]].push_back(rank);
  Groups groups;
  for (auto& [host, ranks] : hosts) groups.push_back(std::move(ranks));
  return groups;
}

/// The groups that reduce internally first: one per host or, if every host has only one member,
/// runs of at most `radix_` hosts.
const Collectives::Groups& Collectives::groups_of(const Members& members) {
  const auto [entry, is_new] = groups_.try_emplace(members);
  Groups& groups = entry->second;
  if (!is_new) return groups;
  groups = by_host(members);
  if (groups.size() < members.size()) return groups;
  groups.resize((members.size() + radix_ - 1) / radix_);
  auto next = members.begin();
  for (size_t i = 0; i < groups.size(); ++i) {
    const auto end = next + static_cast<ptrdiff_t>(share_of(members.size(), groups.size(), i));
    groups[i].assign(std::exchange(next, end), end);
  }
  return groups;
}

const Members& Collectives::own_group(const Groups& groups) const {
  return *std::find_if(groups.begin(), groups.end(),
                       [&](const Members& group) { return index_in(group, rank_) >= 0; });
}

/// Combines one segment of the group's blocks for this rank into `out`, without finishing it. The
/// segment begins `offset` bytes into each block.
Accumulator Collectives::reduce_blocks(const Members& group, const Blocks& in, size_t offset,
                                       std::byte* out, const Reduction& reduction) {
  const size_t self = index_in(group, rank_);
  const auto skipped = [&](size_t i) { return std::min(offset, in.bytes(i)); };
  const auto taken = [&](size_t i) {
    return std::min(kNetworkSegmentBytes, in.bytes(i) - skipped(i));
  };
  std::vector<Send> sends;
  std::vector<Receive> receives;
  for_others(group.size(), self, [&](size_t i) {
    sends.push_back({group[i], in.at(i) + skipped(i), taken(i)});
    receives.push_back({group[i], out, taken(self)});
  });
  Accumulator accumulator(reduction, taken(self));
  const Reduce reduce{in.at(self) + skipped(self), &accumulator};
  if (group.size() == 1) copy_bytes(out, reduce.own, taken(self));
  fabric_.exchange(sends, receives, &reduce);
  return accumulator;
}

void Collectives::share_blocks(const Members& group, std::span<const Blocks> all, int already_has) {
  const size_t self = index_in(group, rank_);
  std::vector<Send> sends;
  std::vector<Receive> receives;
  for_others(group.size(), self, [&](size_t i) {
    for (const Blocks& blocks : all) {
      if (group[i] != already_has) sends.push_back({group[i], blocks.at(self), blocks.bytes(self)});
      if (rank_ != already_has) receives.push_back({group[i], blocks.at(i), blocks.bytes(i)});
    }
  });
  fabric_.exchange(sends, receives);
}

void Collectives::adasum(const Members& members, std::byte* data, size_t count,
                         hvdrun_dtype dtype) {
  const size_t self = index_in(members, rank_);
  const size_t bytes = count * size_of(dtype);
  std::byte* const theirs = partner_.reserve(bytes);
  std::vector<Send> sends;
  for (size_t run = 1; run < members.size(); run *= 2) {
    // All members of a run hold the same vector. The upper run may be the shorter, and then each of
    // its members serves several of the lower run.
    const size_t lower = self / (2 * run) * (2 * run);
    const size_t upper = lower + run;
    if (upper >= members.size()) continue;
    const size_t upper_size = std::min(run, members.size() - upper);
    const bool is_lower = self < upper;
    sends.clear();
    if (!is_lower) {
      for (size_t i = self - run; i < upper; i += upper_size) {
        sends.push_back({members[i], data, bytes});
      }
    } else if (self - lower < upper_size) {
      sends.push_back({members[self + run], data, bytes});
    }
    const size_t source = is_lower ? upper + (self - lower) % upper_size : self - run;
    const Receive receive{members[source], theirs, bytes};
    fabric_.exchange(sends, {&receive, 1});
    kernels().adasum(dtype, data, is_lower ? data : theirs, is_lower ? theirs : data, count);
  }
}

void Collectives::reducescatter(const Members& members, const Blocks& in, std::byte* out,
                                const Reduction& reduction) {
  size_t longest = 0;
  for (size_t i = 0; i < members.size(); ++i) longest = std::max(longest, in.bytes(i));
  const size_t own_bytes = in.bytes(index_in(members, rank_));
  for (size_t done = 0; done < longest; done += kNetworkSegmentBytes) {
    std::byte* const segment = out + std::min(done, own_bytes);
    reduce_blocks(members, in, done, segment, reduction).finish(segment);
  }
}

/// Each block is sent once to every other host, where the receiving rank forwards it to the rest.
void Collectives::allgather(const Members& members, std::span<const Blocks> results,
                            std::span<const std::byte* const> own) {
  const Groups hosts = by_host(members);
  const Members& here = own_group(hosts);
  const size_t self = index_in(here, rank_);
  std::vector<Send> sends[2];
  std::vector<Receive> receives[2];
  std::vector<Copy> copies;
  for (const Members& host : hosts) {
    for (size_t i = 0; i < host.size(); ++i) {
      const size_t block = index_in(members, host[i]);
      const int taker = here[i % here.size()];
      for (size_t index = 0; index < results.size(); ++index) {
        std::byte* const data = results[index].at(block);
        const size_t bytes = results[index].bytes(block);
        const std::byte* const source = host[i] == rank_ && !own.empty() ? own[index] : data;
        if (source != data) copies.push_back({data, source, bytes});
        if (taker != rank_) {
          receives[1].push_back({taker, data, bytes});
          continue;
        }
        for_others(here.size(), self,
                   [&](size_t j) { sends[1].push_back({here[j], source, bytes}); });
        if (&host != &here) {
          receives[0].push_back({host[i], data, bytes});
          continue;
        }
        for (const Members& other : hosts) {
          if (&other != &here) sends[0].push_back({other[i % other.size()], source, bytes});
        }
      }
    }
  }
  // The local copies run with the first exchange that sends the same bytes.
  if (hosts.size() > 1) fabric_.exchange(sends[0], receives[0], nullptr, std::exchange(copies, {}));
  fabric_.exchange(sends[1], receives[1], nullptr, copies);
}

void Collectives::broadcast(const Members& members, int root, std::byte* data, size_t bytes) {
  const Groups& groups = groups_of(members);
  const auto leader_of = [&](const Members& group) {
    return index_in(group, root) >= 0 ? root : group[0];
  };
  const Members& group = own_group(groups);
  if (groups.size() > 1 && leader_of(group) == rank_) {
    Members leaders;
    for (const Members& other : groups) leaders.push_back(leader_of(other));
    std::sort(leaders.begin(), leaders.end());
    broadcast(leaders, root, data, bytes);
  }
  fan_out(group, leader_of(group), data, bytes);
}

void Collectives::fan_out(const Members& group, int root, std::byte* data, size_t bytes) {
  const bool scatter = group.size() > 2 && bytes >= kScatterBytes;
  const Blocks parts(data, shares(bytes, group.size(), group.size()), 1);
  const size_t self = index_in(group, rank_);
  std::vector<Send> sends;
  std::vector<Receive> receives;
  if (rank_ == root) {
    for_others(group.size(), self, [&](size_t i) {
      sends.push_back(scatter ? Send{group[i], parts.at(i), parts.bytes(i)}
                              : Send{group[i], data, bytes});
    });
  } else {
    receives.push_back(scatter ? Receive{root, parts.at(self), parts.bytes(self)}
                               : Receive{root, data, bytes});
  }
  fabric_.exchange(sends, receives);
  if (scatter) share_blocks(group, {&parts, 1}, root);
}

void Collectives::alltoall(const Members& members, const Blocks& in, const Blocks& out) {
  const size_t self = index_in(members, rank_);
  std::vector<Send> sends;
  std::vector<Receive> receives;
  for_others(members.size(), self, [&](size_t i) {
    sends.push_back({members[i], in.at(i), in.bytes(i)});
    receives.push_back({members[i], out.at(i), out.bytes(i)});
  });
  const Copy kept{out.at(self), in.at(self), in.bytes(self)};
  fabric_.exchange(sends, receives, nullptr, {&kept, 1});
}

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
  // Keep the group's sums in a separate buffer: if adding them across groups overflows,
  // average_between_groups() adds them again as wide sums.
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

/// Adds the groups' sums in the tensor's type. All counterparts get the same bits, so they agree on
/// which elements are not finite, and add those elements again as wide sums.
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

/// Sends `sends`, receives every other member's operands for `own`, and combines them in the
/// members' order. Each entry of `own` has an accumulator.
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
