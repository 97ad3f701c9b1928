// Allreduce and reducescatter.

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "runtime/gpu/plan.h"
#include "runtime/ops/identity.h"
#include "runtime/ops/reduction.h"

namespace hvdrun::gpu {
namespace {

using runtime::Reduction;
using runtime::Signature;

/// How a type is passed to the library. The libraries have no bool, 16-bit integer or complex type,
/// so those are sent as bytes of 0 and 1, as 32-bit integers, and as pairs of reals.
struct TransferType {
  Scalar own;
  Scalar carried;
  nccl::Type type;
};

TransferType transfer_type_of(hvdrun_dtype dtype) {
  switch (dtype) {
    case HVDRUN_BOOL:
      return {Scalar::kBool, Scalar::kBool, nccl::kUint8};
    case HVDRUN_INT8:
      return {Scalar::kInt8, Scalar::kInt8, nccl::kInt8};
    case HVDRUN_UINT8:
      return {Scalar::kUint8, Scalar::kUint8, nccl::kUint8};
    case HVDRUN_INT16:
      return {Scalar::kInt16, Scalar::kInt32, nccl::kInt32};
    case HVDRUN_UINT16:
      return {Scalar::kUint16, Scalar::kInt32, nccl::kInt32};
    case HVDRUN_INT32:
      return {Scalar::kInt32, Scalar::kInt32, nccl::kInt32};
    case HVDRUN_UINT32:
      return {Scalar::kUint32, Scalar::kUint32, nccl::kUint32};
    case HVDRUN_INT64:
      return {Scalar::kInt64, Scalar::kInt64, nccl::kInt64};
    case HVDRUN_UINT64:
      return {Scalar::kUint64, Scalar::kUint64, nccl::kUint64};
    case HVDRUN_FLOAT16:
      return {Scalar::kFloat16, Scalar::kFloat16, nccl::kFloat16};
    case HVDRUN_BFLOAT16:
      return {Scalar::kBfloat16, Scalar::kBfloat16, nccl::kBfloat16};
    case HVDRUN_FLOAT32:
    case HVDRUN_COMPLEX64:
      return {Scalar::kFloat32, Scalar::kFloat32, nccl::kFloat32};
    case HVDRUN_FLOAT64:
    case HVDRUN_COMPLEX128:
      break;
  }
  return {Scalar::kFloat64, Scalar::kFloat64, nccl::kFloat64};
}

nccl::Op op_of(hvdrun_reduction reduction, const TransferType& transfer_type) {
  const bool is_bool = transfer_type.own == Scalar::kBool;
  if (reduction == HVDRUN_MIN) return nccl::kMin;
  if (reduction == HVDRUN_MAX) return nccl::kMax;
  if (reduction == HVDRUN_PRODUCT) return is_bool ? nccl::kMin : nccl::kProduct;
  return is_bool ? nccl::kMax : nccl::kSum;
}

/// The values of a tensor that go to one member; for allreduce, all of them.
struct Part {
  size_t first;
  size_t count;
};

/// Plans the reduction of tensors of one type.
class Reducer {
 public:
  Reducer(const Item& first, const Group& group, Schedule& schedule)
      : group_(group),
        schedule_(schedule),
        signature_(first.signature()),
        transfer_type_(transfer_type_of(first.info().dtype)),
        parts_(signature_.kind == HVDRUN_REDUCESCATTER ? group.size() : 1),
        own_part_(parts_ > 1 ? group.self : 0),
        op_(op_of(signature_.reduction, transfer_type_)) {
    if (group.size() == 1) {
      transfer_type_.carried = transfer_type_.own;
    } else if (signature_.reduction == HVDRUN_AVERAGE) {
      prepare_average(first);
    }
  }

  void plan(const std::vector<const Item*>& items) {
    const auto is_small = [](const Item* item) { return item->info().bytes() < kAloneBytes; };
    const bool one_is_small = std::ranges::count_if(items, is_small) == 1;
    Pack whole;
    for (const Item* item : items) {
      const bool is_alone = one_is_small || !is_small(item);
      if (group_.size() == 1 || (is_alone && needs_no_packing(*item))) {
        plan_alone(*item);
      } else {
        whole.push_back({item, 0, part_of(*item, 0).count});
      }
    }
    for (const Pack& pack : cut_into_packs(whole, size_of(transfer_type_.carried), parts_))
      plan_packed(pack);
  }

 private:
  /// Chooses a way to average in which no sum overflows. The library is always asked for a sum,
  /// since its own average would prevent reduction in the NVLink switches.
  void prepare_average(const Item& first) {
    const size_t ranks = group_.size();
    divisor_ = static_cast<int32_t>(ranks);
    if (reduction_of(first).averages_integers()) {
      transfer_type_.carried =
          size_of(transfer_type_.own) == 8 ? Scalar::kTwoInt64 : Scalar::kInt64;
      transfer_type_.type = nccl::kInt64;
    } else if (transfer_type_.own == Scalar::kFloat16) {
      // Float16's range is too narrow to scale the inputs down: ordinary gradients would underflow.
      transfer_type_.carried = Scalar::kFloat32;
      transfer_type_.type = nccl::kFloat32;
    } else {
      headroom_ = static_cast<double>(std::bit_ceil(ranks));
    }
  }

  /// The answer is the same on all ranks.
  [[nodiscard]] bool needs_no_packing(const Item& item) const {
    if (!item.is_on_all_ranks() || transfer_type_.own != transfer_type_.carried ||
        transfer_type_.own == Scalar::kBool) {
      return false;
    }
    // The result of a reducescatter is too small to hold a scaled input.
    const bool is_even = part_of(item, 0).count == part_of(item, parts_ - 1).count;
    return parts_ == 1 || (is_even && packing(item).factor == 1);
  }

  void plan_alone(const Item& item) {
    const size_t count = part_of(item, 0).count;
    const std::byte* in = item.in;
    if (packing(item).factor != 1 || group_.size() == 1) {
      schedule_.before.add(std::exchange(in, item.out), item.out, count, packing(item));
    }
    call(in, item.out, count);
    schedule_.after.add(item.out, item.out, count, unpacking(item));
  }

  /// A piece is the same range of each member's part. The first member's part is the largest, and
  /// the others are padded to it.
  void plan_packed(const Pack& pack) {
    const size_t own_size = size_of(transfer_type_.own);
    size_t stride = 0;
    for (const Piece& piece : pack) stride += room_for(piece);
    std::byte* const buffer = schedule_.scratch(stride * parts_);
    std::byte* const result = buffer + own_part_ * stride;
    size_t offset = 0;
    for (const Piece& piece : pack) {
      const Item& item = *piece.item;
      for (size_t index = 0; index < parts_; ++index) {
        const Part part = part_of(item, index);
        const std::byte* from = item.in ? item.in + (part.first + piece.begin) * own_size : nullptr;
        schedule_.before.add(from, buffer + index * stride + offset, piece.count_within(part.count),
                             packing(item));
      }
      schedule_.after.add(result + offset, item.out ? item.out + piece.begin * own_size : nullptr,
                          piece.count_within(part_of(item, own_part_).count), unpacking(item));
      offset += room_for(piece);
    }
    const Scalar summed =
        transfer_type_.carried == Scalar::kTwoInt64 ? Scalar::kInt64 : transfer_type_.carried;
    call(buffer, result, stride / size_of(summed));
  }

  void call(const std::byte* in, std::byte* out, size_t count) {
    if (group_.size() == 1) return;
    schedule_.calls.emplace_back([=, scatter = parts_ > 1, type = transfer_type_.type, op = op_](
                                     const auto& library, auto comm, auto stream) {
      const auto reduce = scatter ? library.reduce_scatter : library.all_reduce;
      return reduce(in, out, count, type, op, comm, stream);
    });
  }

  [[nodiscard]] Part part_of(const Item& item, size_t index) const {
    const size_t values = item.info().bytes() / size_of(transfer_type_.own);
    if (parts_ == 1) return {0, values};
    const auto rows = static_cast<size_t>(item.info().shape[0]);
    const size_t first_row = index * (rows / parts_) + std::min(index, rows % parts_);
    return {first_row * (values / rows), runtime::share_of(rows, parts_, index) * (values / rows)};
  }

  [[nodiscard]] size_t room_for(const Piece& piece) const {
    return padded((piece.end - piece.begin) * size_of(transfer_type_.carried));
  }
  [[nodiscard]] Reduction reduction_of(const Item& item) const {
    return Reduction::of(item.signature(), item.info().dtype, group_.size());
  }
  [[nodiscard]] Conversion packing(const Item& item) const {
    if (item.in != nullptr) {
      return {transfer_type_.own, transfer_type_.carried, reduction_of(item).prescale / headroom_};
    }
    return {.from = transfer_type_.own,
            .to = transfer_type_.carried,
            .fill = runtime::identity_bits(item.info().dtype, signature_.reduction)};
  }
  [[nodiscard]] Conversion unpacking(const Item& item) const {
    const double postscale = reduction_of(item).postscale;
    // If headroom and divisor cancel out, a tensor that is not packed needs no pass after its sum.
    if (headroom_ == divisor_) return {transfer_type_.carried, transfer_type_.own, postscale};
    return {transfer_type_.carried, transfer_type_.own, postscale * headroom_, divisor_};
  }

  const Group& group_;
  Schedule& schedule_;
  const Signature& signature_;
  TransferType transfer_type_;
  const size_t parts_;
  const size_t own_part_;
  const nccl::Op op_;
  int32_t divisor_ = 1;
  /// A power of two that divides the inputs and multiplies their sum.
  double headroom_ = 1;
};

}  // namespace

const char* unsupported_feature(Items items, size_t ranks) {
  for (const Item& item : items) {
    const Reduction reduction = Reduction::of(item.signature(), item.info().dtype, ranks);
    if (reduction.averages_integers() && (reduction.prescale != 1 || reduction.postscale != 1)) {
      return "exact average of scaled integers";
    }
    if (ranks == 1) continue;
    if (reduction.op == HVDRUN_ADASUM) return "Adasum";
    if (reduction.op == HVDRUN_PRODUCT && runtime::is_complex(reduction.dtype)) {
      return "product of complex numbers";
    }
  }
  return nullptr;
}

void plan_reductions(Items items, const Group& group, Schedule& schedule) {
  std::map<Scalar, std::vector<const Item*>> by_type;
  for (const Item& item : items) {
    if (item.info().bytes() > 0) by_type[transfer_type_of(item.info().dtype).own].push_back(&item);
  }
  for (const auto& [scalar, alike] : by_type) Reducer(*alike[0], group, schedule).plan(alike);
}

}  // namespace hvdrun::gpu
