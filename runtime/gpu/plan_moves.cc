// The operations that only move bytes, whatever their type.

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/gpu/plan.h"

namespace hvdrun::gpu {
namespace {

/// Advances `address` by `bytes`. A null address stays null.
template <typename Byte>
Byte* advanced(Byte* address, size_t bytes) {
  return address != nullptr ? address + bytes : nullptr;
}

void call_broadcast(Schedule& schedule, const std::byte* in, std::byte* out, size_t bytes,
                    size_t root) {
  if (bytes == 0) return;
  schedule.calls.emplace_back([=](const auto& library, auto comm, auto stream) {
    return library.broadcast(in, out, bytes, nccl::kUint8, static_cast<int>(root), comm, stream);
  });
}

void call_send(Schedule& schedule, const std::byte* in, size_t bytes, size_t peer) {
  if (bytes == 0) return;
  schedule.calls.emplace_back([=](const auto& library, auto comm, auto stream) {
    return library.send(in, bytes, nccl::kUint8, static_cast<int>(peer), comm, stream);
  });
}

void call_recv(Schedule& schedule, std::byte* out, size_t bytes, size_t peer) {
  if (bytes == 0) return;
  schedule.calls.emplace_back([=](const auto& library, auto comm, auto stream) {
    return library.recv(out, bytes, nccl::kUint8, static_cast<int>(peer), comm, stream);
  });
}

/// `out` gets a block of each size, one from each member.
void call_gather(Schedule& schedule, const std::byte* in, std::byte* out,
                 const std::vector<size_t>& sizes) {
  if (std::count(sizes.begin(), sizes.end(), sizes[0]) == std::ssize(sizes)) {
    schedule.calls.emplace_back([=, bytes = sizes[0]](const auto& library, auto comm, auto stream) {
      return library.all_gather(in, out, bytes, nccl::kUint8, comm, stream);
    });
    return;
  }
  for (size_t member = 0; member < sizes.size(); out += sizes[member++]) {
    call_broadcast(schedule, in != nullptr ? in : out, out, sizes[member], member);
  }
}

size_t root_of(const Item& item, const Group& group) {
  return runtime::index_in(group.members, item.signature().peer);
}

void broadcast_alone(const Item& item, const Group& group, Schedule& schedule) {
  const size_t root = root_of(item, group);
  std::byte* const out = item.out != nullptr ? item.out : const_cast<std::byte*>(item.in);
  call_broadcast(schedule, group.self == root ? item.in : out, out, item.out_bytes, root);
}

void broadcast_packed(const Pack& pack, const Group& group, Schedule& schedule) {
  const size_t root = root_of(*pack[0].item, group);
  size_t total = 0;
  for (const Piece& piece : pack) total += padded(piece.end - piece.begin);
  std::byte* next = schedule.scratch(total);
  call_broadcast(schedule, next, next, total, root);
  for (const auto& [item, begin, end] : pack) {
    if (group.self == root) schedule.before.add(item->in + begin, next, end - begin);
    schedule.after.add(next, advanced(item->out, begin), end - begin);
    next += padded(end - begin);
  }
}

size_t bytes_from(const Item& item, size_t member, const Group& group) {
  return item.task->agreed->rows[item.index * group.size() + member] * item.info().row_bytes();
}

std::vector<size_t> bytes_from_each(const Item& item, const Group& group) {
  std::vector<size_t> sizes(group.size());
  for (size_t member = 0; member < sizes.size(); ++member) {
    sizes[member] = bytes_from(item, member, group);
  }
  return sizes;
}

void allgather_alone(const Item& item, const Group& group, Schedule& schedule) {
  call_gather(schedule, item.in, item.out, bytes_from_each(item, group));
}

/// A piece covers the same byte range of each member's input.
void allgather_packed(const Pack& pack, const Group& group, Schedule& schedule) {
  std::vector<size_t> sizes(group.size());
  for (size_t member = 0; member < sizes.size(); ++member) {
    for (const Piece& piece : pack) {
      sizes[member] += padded(piece.count_within(bytes_from(*piece.item, member, group)));
    }
  }
  std::byte* const buffer = schedule.scratch(std::reduce(sizes.begin(), sizes.end()));
  std::byte* next = buffer;
  std::vector<size_t> from_earlier_members(pack.size());
  for (size_t member = 0; member < sizes.size(); ++member) {
    if (member == group.self) call_gather(schedule, next, buffer, sizes);
    for (size_t index = 0; index < pack.size(); ++index) {
      const Piece& piece = pack[index];
      const size_t given = bytes_from(*piece.item, member, group);
      const size_t place =
          std::exchange(from_earlier_members[index], from_earlier_members[index] + given);
      const size_t bytes = piece.count_within(given);
      if (bytes == 0) continue;
      if (member == group.self) schedule.before.add(piece.item->in + piece.begin, next, bytes);
      schedule.after.add(next, advanced(piece.item->out, place + piece.begin), bytes);
      next += padded(bytes);
    }
  }
}

void alltoall(const Item& item, const Group& group, Schedule& schedule) {
  const std::byte* in = item.in;
  std::byte* out = item.out;
  for (size_t member = 0; member < group.size(); ++member) {
    const size_t sent = item.task->request->splits[member] * item.info().row_bytes();
    const size_t received = bytes_from(item, member, group);
    if (member == group.self) {
      schedule.before.add(in, out, sent);
    } else {
      call_send(schedule, in, sent, member);
      call_recv(schedule, out, received, member);
    }
    in += sent;
    out += received;
  }
}

void point_to_point(Items items, const Group& group, Schedule& schedule) {
  for (const Item& item : items) {
    const size_t peer = runtime::index_in(group.members, item.signature().peer);
    const size_t bytes = item.info().bytes();
    if (peer == group.self) return schedule.before.add(item.in, items.back().out, bytes);
    if (item.signature().kind == HVDRUN_SEND) {
      call_send(schedule, item.in, bytes, peer);
    } else {
      call_recv(schedule, item.out, bytes, peer);
    }
  }
}

}  // namespace

void plan_moves(Items items, const Group& group, Schedule& schedule) {
  const hvdrun_op_kind kind = items.front().signature().kind;
  if (runtime::is_pairwise(kind)) return point_to_point(items, group, schedule);

  const bool gathers = kind == HVDRUN_ALLGATHER;
  const auto alone = gathers ? allgather_alone : broadcast_alone;
  Pack packed;
  for (const Item& item : items) {
    if (group.size() == 1) {
      schedule.before.add(item.in, item.out, item.out_bytes);
    } else if (kind == HVDRUN_ALLTOALL) {
      alltoall(item, group, schedule);
    } else if (item.out_bytes >= kAloneBytes && item.is_on_all_ranks()) {
      alone(item, group, schedule);
    } else if (item.out_bytes > 0) {
      packed.push_back(
          {&item, 0, gathers ? std::ranges::max(bytes_from_each(item, group)) : item.out_bytes});
    }
  }
  if (packed.size() == 1 && packed[0].item->is_on_all_ranks()) {
    return alone(*packed[0].item, group, schedule);
  }
  for (const Pack& pack : cut_into_packs(packed, 1, gathers ? group.size() : 1)) {
    (gathers ? allgather_packed : broadcast_packed)(pack, group, schedule);
  }
}

}  // namespace hvdrun::gpu
