#include "runtime/cpu/cpu_executor.h"

#include <algorithm>
#include <cfenv>
#include <tuple>

#include "runtime/cpu/division.h"
#include "runtime/cpu/integer_average.h"
#include "runtime/ops/identity.h"

namespace hvdrun::runtime {
namespace {

// Tensors below these sizes are copied into one buffer; for larger ones the two copies cost more
// than the latency that they save.
constexpr size_t kLocalPackBytes = size_t{32} << 10;
constexpr size_t kNetworkPackBytes = size_t{2} << 20;
/// An allreduce sends all its tensors at once, so only parts below this size are too small for a
/// message of their own.
constexpr size_t kSmallPartBytes = size_t{64} << 10;

/// Sets the default floating-point environment. A caller's thread that runs a batch may flush
/// subnormals to zero, while the other ranks' threads do not.
class StandardArithmetic {
 public:
  StandardArithmetic() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~StandardArithmetic() { std::fesetenv(&before_); }
  StandardArithmetic(const StandardArithmetic&) = delete;
  StandardArithmetic& operator=(const StandardArithmetic&) = delete;

 private:
  std::fenv_t before_{};
};

}  // namespace

std::string_view CpuExecutor::route(const Work& work) const {
  const Signature& signature = work.tasks.front().signature();
  const bool pairwise = is_pairwise(signature.kind);
  if (collectives_.all_local(pairwise ? Members{signature.peer} : work.members))
    return "SHARED_MEMORY";
  return fabric_.network().name() == "mpi" ? "MPI" : "GLOO";
}

void CpuExecutor::run(const Work& work) {
  const StandardArithmetic for_equal_bits;
  const Members& members = work.members;
  switch (work.tasks.front().signature().kind) {
    case HVDRUN_ALLREDUCE:
      allreduce_all(members, items_of(work));
      break;
    case HVDRUN_BROADCAST:
      broadcast_all(members, items_of(work));
      break;
    case HVDRUN_ALLGATHER:
      allgather(members, items_of(work));
      break;
    case HVDRUN_ALLTOALL:
      for (const Item& item : items_of(work)) alltoall(members, item);
      break;
    case HVDRUN_REDUCESCATTER:
      for (const Item& item : items_of(work)) reducescatter(members, item);
      break;
    default:
      point_to_point(items_of(work));
  }
}

CpuExecutor::Items CpuExecutor::items_of(const Work& work) const {
  const size_t self = index_in(work.members, rank_);
  Items items;
  for (const Task& task : work.tasks) {
    const Signature& signature = task.signature();
    for (size_t i = 0; i < signature.tensors.size(); ++i) {
      const TensorInfo& info = signature.tensors[i];
      Item& item =
          items.emplace_back(Item{&task, i, &info, nullptr, nullptr,
                                  Reduction::of(signature, info.dtype, work.members.size())});
      if (task.request == nullptr) continue;
      item.in = static_cast<const std::byte*>(task.request->tensors[i].input);
      if (signature.kind == HVDRUN_SEND) continue;
      item.out = static_cast<std::byte*>(
          task.request->prepare_output(i, result_shape(task, i, work.members.size(), self)));
    }
  }
  return items;
}

void CpuExecutor::allreduce_all(const Members& members, const Items& items) {
  // The owner of each part scales it, so tensors that travel together share their postscale. The
  // prescale of an average of integers decides the type in which they travel.
  std::map<std::tuple<hvdrun_dtype, double, double>, Items> packs;
  for (const Item& item : items) {
    const Reduction& reduction = item.reduction;
    if (reduction.op == HVDRUN_ADASUM) {
      adasum(members, item);
    } else {
      const double prescale = reduction.averages_integers() ? reduction.prescale : 1;
      packs[{reduction.dtype, prescale, reduction.postscale}].push_back(item);
    }
  }
  for (auto& [shared, pack] : packs) {
    if (pack.front().reduction.averages_integers()) {
      average_integers(members, pack);
    } else {
      allreduce(members, std::move(pack));
    }
  }
}

void CpuExecutor::broadcast_all(const Members& members, const Items& items) {
  const size_t limit = collectives_.all_local(members) ? kLocalPackBytes : kNetworkPackBytes;
  Items pack;
  for (const Item& item : items) {
    if (item.info->bytes() < limit) {
      pack.push_back(item);
    } else {
      broadcast(members, {item});
    }
  }
  if (!pack.empty()) broadcast(members, pack);
}

void CpuExecutor::adasum(const Members& members, const Item& item) {
  const size_t count = item.info->elements();
  std::byte* const data = item.out != nullptr ? item.out : staging_.reserve(item.info->bytes());
  load(item, data);
  collectives_.adasum(members, data, count, item.info->dtype);
  scale_into(data, data, count, item.info->dtype, item.reduction.postscale);
}

void CpuExecutor::load(const Item& item, std::byte* data) {
  if (item.task->request == nullptr) {
    fill_with_identity(data, item.info->elements(), item.info->dtype, item.reduction.op);
    return;
  }
  scale_into(data, item.in, item.info->elements(), item.info->dtype, item.reduction.prescale);
}

void CpuExecutor::allreduce(const Members& members, Items items) {
  const size_t limit = collectives_.all_local(members)
                           ? kLocalPackBytes
                           : std::min(kNetworkPackBytes, kSmallPartBytes * members.size());
  const auto is_small = [&](const Item& item) { return item.info->bytes() < limit; };
  size_t packed = std::stable_partition(items.begin(), items.end(), is_small) - items.begin();
  if (packed == 1) packed = 0;
  const auto is_staged = [&](size_t i) { return i < packed || items[i].out == nullptr; };
  size_t staged_bytes = 0;
  for (size_t i = 0; i < items.size(); ++i)
    staged_bytes += is_staged(i) ? items[i].info->bytes() : 0;

  std::byte* next = staging_.reserve(staged_bytes);
  std::vector<std::byte*> results;
  std::vector<Operand> operands;
  for (size_t i = 0; i < items.size(); ++i) {
    const Item& item = items[i];
    std::byte* const data =
        is_staged(i) ? std::exchange(next, next + item.info->bytes()) : item.out;
    const bool as_given = !is_staged(i) && item.reduction.prescale == 1;
    if (!as_given) load(item, data);
    if (i == 0 || i >= packed) operands.push_back({as_given ? item.in : data, data, 0});
    operands.back().count += item.info->elements();
    results.push_back(data);
  }
  collectives_.allreduce(members, operands, items.front().reduction);
  for (size_t i = 0; i < items.size(); ++i) {
    if (items[i].out != nullptr) copy_bytes(items[i].out, results[i], items[i].info->bytes());
  }
}

/// The widened values take several times the room, so they go one segment at a time.
void CpuExecutor::average_integers(const Members& members, const Items& items) {
  const IntegerAverage average(items.front().reduction);
  const size_t unit = size_of(items.front().info->dtype);
  const size_t wide_unit = average.wide_size();
  size_t left = 0;
  for (const Item& item : items) left += item.info->elements();
  const size_t capacity = std::min(left, kNetworkSegmentBytes / wide_unit);
  std::byte* const segment = staging_.reserve(capacity * wide_unit);

  std::vector<Operand> pieces;  // Each maps totals in the segment to a result.
  size_t filled = 0;
  for (const Item& item : items) {
    for (size_t done = 0; done < item.info->elements();) {
      const size_t count = std::min(capacity - filled, item.info->elements() - done);
      std::byte* const wide = segment + filled * wide_unit;
      if (item.task->request == nullptr) {
        std::fill_n(wide, count * wide_unit, std::byte{0});
      } else {
        average.widen(wide, item.in + done * unit, count);
        pieces.push_back({wide, item.out + done * unit, count});
      }
      done += count;
      filled += count;
      left -= count;
      if (filled < capacity && left > 0) continue;
      const Operand all{segment, segment, filled * wide_unit / size_of(average.sum().dtype)};
      collectives_.allreduce(members, {&all, 1}, average.sum());
      for (const Operand& piece : pieces) average.narrow(piece.out, piece.in, piece.count);
      pieces.clear();
      filled = 0;
    }
  }
}

void CpuExecutor::broadcast(const Members& members, const Items& pack) {
  const int root = pack.front().task->signature().peer;
  size_t bytes = 0;
  for (const Item& item : pack) bytes += item.info->bytes();
  std::byte* const data = pack.size() == 1 ? pack.front().out : staging_.reserve(bytes);
  std::byte* next = data;
  for (const Item& item : pack) {
    if (rank_ == root) copy_bytes(next, item.in, item.info->bytes());
    next += item.info->bytes();
  }
  collectives_.broadcast(members, root, data, bytes);
  next = data;
  for (const Item& item : pack) {
    // The root's own memory is left alone when it is in place: others may be reading it.
    if (rank_ != root || item.out != item.in) copy_bytes(item.out, next, item.info->bytes());
    next += item.info->bytes();
  }
}

void CpuExecutor::allgather(const Members& members, const Items& items) {
  std::vector<Blocks> results;
  std::vector<const std::byte*> own;
  // A joined rank keeps no result, but still passes other hosts' blocks on to its neighbours.
  std::vector<Buffer> discarded;
  for (const Item& item : items) {
    const auto rows =
        std::span(item.task->agreed->rows).subspan(item.index * members.size(), members.size());
    Blocks& result = results.emplace_back(item.out, rows, item.info->row_bytes());
    if (item.task->request == nullptr) {
      result.data = discarded.emplace_back().reserve(result.offsets.back());
    }
    own.push_back(item.in);
  }
  collectives_.allgather(members, results, own);
}

void CpuExecutor::alltoall(const Members& members, const Item& item) {
  const size_t row = item.info->row_bytes();
  collectives_.alltoall(members, Blocks(item.in, item.task->request->splits, row),
                        Blocks(item.out, item.task->agreed->rows, row));
}

void CpuExecutor::reducescatter(const Members& members, const Item& item) {
  const Reduction& reduction = item.reduction;
  const size_t count = item.info->elements();
  std::vector<int64_t> rows(members.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i] = static_cast<int64_t>(share_of(item.info->shape[0], rows.size(), i));
  }
  if (reduction.averages_integers()) {
    const IntegerAverage average(reduction);
    const size_t row_count = item.info->row_bytes() / size_of(reduction.dtype);
    const size_t own_count = rows[index_in(members, rank_)] * row_count;
    std::byte* const wide = staging_.reserve((count + own_count) * average.wide_size());
    std::byte* const totals = wide + count * average.wide_size();
    average.widen(wide, item.in, count);
    collectives_.reducescatter(members, Blocks(wide, rows, row_count * average.wide_size()), totals,
                               average.sum());
    return average.narrow(item.out, totals, own_count);
  }
  const std::byte* in = item.in;
  if (reduction.prescale != 1) {
    std::byte* const scaled = staging_.reserve(item.info->bytes());
    load(item, scaled);
    in = scaled;
  }
  collectives_.reducescatter(members, Blocks(in, rows, item.info->row_bytes()), item.out,
                             reduction);
}

void CpuExecutor::point_to_point(const Items& items) {
  const Item& item = items.front();
  const Signature& signature = item.task->signature();
  const size_t bytes = item.info->bytes();
  const std::optional<ContextCall>& call = item.task->request->call;
  const int peer = call && call->any_source ? item.task->agreed->value : signature.peer;
  if (peer == rank_) {
    copy_bytes(items.back().out, item.in, bytes);
  } else if (signature.kind == HVDRUN_SEND) {
    const Send send{peer, item.in, bytes};
    fabric_.exchange({&send, 1}, {});
  } else {
    const Receive receive{peer, item.out, bytes};
    fabric_.exchange({}, {&receive, 1});
  }
}

}  // namespace hvdrun::runtime
