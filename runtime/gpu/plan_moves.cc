// The operations that only move bytes, whatever their type.

#include <algorithm>
#include <numeric>

#include "runtime/gpu/plan.h"

namespace hvdrun::gpu {
namespace {

using Pack = std::vector<const Item*>;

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

void broadcast(const Pack& pack, const Group& group, Schedule& schedule) {
  const Item& first = *pack[0];
  const size_t root = runtime::index_in(group.members, first.signature().peer);
  if (pack.size() == 1) {
    std::byte* const out = first.out != nullptr ? first.out : const_cast<std::byte*>(first.in);
    return call_broadcast(schedule, group.self == root ? first.in : out, out, first.out_bytes,
                          root);
  }
  size_t bytes = 0;
  for (const Item* item : pack) bytes += padded(item->out_bytes);
  std::byte* next = schedule.scratch(bytes);
  call_broadcast(schedule, next, next, bytes, root);
  for (const Item* item : pack) {
    if (group.self == root) schedule.before.add(item->in, next, item->out_bytes);
    schedule.after.add(next, item->out, item->out_bytes);
    next += padded(item->out_bytes);
  }
}

size_t bytes_from(const Item& item, size_t member, const Group& group) {
  return item.task->agreed->rows[item.index * group.size() + member] * item.info().row_bytes();
}

void allgather(const Pack& pack, const Group& group, Schedule& schedule) {
  std::vector<size_t> sizes(group.size());
  for (size_t member = 0; member < sizes.size(); ++member) {
    for (const Item* item : pack) {
      const size_t bytes = bytes_from(*item, member, group);
      sizes[member] += pack.size() == 1 ? bytes : padded(bytes);
    }
  }
  if (pack.size() == 1) {
    const Item& item = *pack[0];
    std::byte* const out = item.out != nullptr ? item.out : schedule.scratch(item.out_bytes);
    return call_gather(schedule, item.in, out, sizes);
  }

  std::byte* const buffer = schedule.scratch(std::reduce(sizes.begin(), sizes.end()));
  std::byte* next = buffer;
  std::vector<size_t> filled(pack.size());
  for (size_t member = 0; member < sizes.size(); ++member) {
    if (member == group.self) call_gather(schedule, next, buffer, sizes);
    for (size_t index = 0; index < pack.size(); ++index) {
      const size_t bytes = bytes_from(*pack[index], member, group);
      if (member == group.self) schedule.before.add(pack[index]->in, next, bytes);
      if (pack[index]->out != nullptr) {
        schedule.after.add(next, pack[index]->out + filled[index], bytes);
      }
      filled[index] += bytes;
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
  const Item& item = items.front();
  const size_t bytes = item.info().bytes();
  if (group.size() == 1) return schedule.before.add(item.in, items.back().out, bytes);
  if (item.signature().kind == HVDRUN_SEND) {
    return call_send(schedule, item.in, bytes, 1 - group.self);
  }
  call_recv(schedule, item.out, bytes, 1 - group.self);
}

}  // namespace

void plan_moves(Items items, const Group& group, Schedule& schedule) {
  const hvdrun_op_kind kind = items.front().signature().kind;
  if (runtime::is_pairwise(kind)) return point_to_point(items, group, schedule);

  const auto collective = kind == HVDRUN_BROADCAST ? broadcast : allgather;
  Pack small;
  for (const Item& item : items) {
    if (group.size() == 1) {
      schedule.before.add(item.in, item.out, item.out_bytes);
    } else if (kind == HVDRUN_ALLTOALL) {
      alltoall(item, group, schedule);
    } else if (item.out_bytes >= kAloneBytes) {
      collective({&item}, group, schedule);
    } else if (item.out_bytes > 0) {
      small.push_back(&item);
    }
  }
  if (!small.empty()) collective(small, group, schedule);
}

}  // namespace hvdrun::gpu
