// Allreduce and reducescatter.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <map>

#include "runtime/gpu/plan.h"
#include "runtime/ops/identity.h"
#include "runtime/ops/reduction.h"

namespace hvdrun::gpu {
namespace {

using runtime::Reduction;
using runtime::Signature;
using Pack = std::vector<const Item*>;

/// How a type travels. The libraries have no bool, 16-bit integer or complex: those go as bytes of
/// 0 and 1, as 32-bit integers, and as pairs of reals.
struct Form {
  Scalar own;
  Scalar carried;
  nccl::Type type;
};

Form form_of(hvdrun_dtype dtype) {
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

nccl::Op op_of(hvdrun_reduction reduction, const Form& form) {
  const bool is_bool = form.own == Scalar::kBool;
  if (reduction == HVDRUN_MIN) return nccl::kMin;
  if (reduction == HVDRUN_MAX) return nccl::kMax;
  if (reduction == HVDRUN_PRODUCT) return is_bool ? nccl::kMin : nccl::kProduct;
  return is_bool ? nccl::kMax : nccl::kSum;
}

/// Whether the library's average, which sums each value times a rounded 1/n in an order of its own,
/// is sure to stay finite. It is for a power of two; a small n is tried in its worst order.
template <typename Float>
bool library_average_fits(size_t ranks) {
  if (std::has_single_bit(ranks)) return true;
  std::array<Float, 64> largest_sum{};  // by the number of terms
  if (ranks >= largest_sum.size()) return false;
  largest_sum[1] =
      std::numeric_limits<Float>::max() * static_cast<Float>(1.0 / static_cast<double>(ranks));
  for (size_t terms = 2; terms <= ranks; ++terms) {
    for (size_t left = 1; left <= terms / 2; ++left) {
      largest_sum[terms] =
          std::max(largest_sum[terms], largest_sum[left] + largest_sum[terms - left]);
    }
  }
  return std::isfinite(largest_sum[ranks]);
}

/// The values of a tensor that go to one member; for allreduce, all of them.
struct Part {
  size_t first;
  size_t count;
};

class Reducer {
 public:
  Reducer(const Pack& pack, const Group& group, Schedule& schedule)
      : pack_(pack),
        group_(group),
        schedule_(schedule),
        signature_(pack[0]->signature()),
        form_(form_of(pack[0]->info().dtype)),
        parts_(signature_.kind == HVDRUN_REDUCESCATTER ? group.size() : 1),
        own_part_(parts_ > 1 ? group.self : 0) {
    op_ = op_of(signature_.reduction, form_);
    if (signature_.reduction == HVDRUN_AVERAGE && group.size() > 1) prepare_average();
  }

  void plan() {
    const Item& first = *pack_[0];
    const bool even = part_of(first, 0).count == part_of(first, parts_ - 1).count;
    const bool as_it_is = form_.own == form_.carried && form_.own != Scalar::kBool;
    if (pack_.size() == 1 && even && as_it_is) return plan_without_packing(first);

    // The first member's part is the largest, and the others are padded to it.
    size_t stride = 0;
    for (const Item* item : pack_) stride += room_for(*item);
    std::byte* const buffer = schedule_.scratch(stride * parts_);
    std::byte* const result = buffer + own_part_ * stride;
    size_t offset = 0;
    for (const Item* item : pack_) {
      for (size_t index = 0; index < parts_; ++index) {
        const Part part = part_of(*item, index);
        const std::byte* from = item->in ? item->in + part.first * size_of(form_.own) : nullptr;
        schedule_.before.add(from, buffer + index * stride + offset, part.count, packing(*item));
      }
      schedule_.after.add(result + offset, item->out, part_of(*item, own_part_).count,
                          unpacking(*item));
      offset += room_for(*item);
    }
    const Scalar summed = form_.carried == Scalar::kTwoInt64 ? Scalar::kInt64 : form_.carried;
    call(buffer, result, stride / size_of(summed));
  }

 private:
  /// Chooses a way to average in which no sum overflows.
  void prepare_average() {
    const size_t ranks = group_.size();
    if ((form_.own == Scalar::kFloat32 && library_average_fits<float>(ranks)) ||
        (form_.own == Scalar::kFloat64 && library_average_fits<double>(ranks))) {
      op_ = nccl::kAverage;  // It saves a pass over the inputs and one over the result.
      return;
    }
    divisor_ = static_cast<int32_t>(ranks);
    if (reduction_of(*pack_[0]).averages_integers()) {
      form_.carried = size_of(form_.own) == 8 ? Scalar::kTwoInt64 : Scalar::kInt64;
      form_.type = nccl::kInt64;
    } else if (form_.own == Scalar::kFloat16) {
      // Its range is too narrow to scale the inputs down: ordinary gradients would underflow.
      form_.carried = Scalar::kFloat32;
      form_.type = nccl::kFloat32;
    } else {
      headroom_ = static_cast<double>(std::bit_ceil(ranks));
    }
  }

  void plan_without_packing(const Item& item) {
    const size_t count = part_of(item, 0).count;
    const size_t bytes = item.info().bytes();
    std::byte* const out = item.out != nullptr ? item.out : schedule_.scratch(bytes / parts_);
    const std::byte* in = item.in;
    if (in == nullptr || packing(item).factor != 1 || group_.size() == 1) {
      std::byte* const scaled = parts_ == 1 ? out : schedule_.scratch(bytes);
      schedule_.before.add(in, scaled, count * parts_, packing(item));
      in = scaled;
    }
    call(in, out, count);
    schedule_.after.add(out, item.out, count, unpacking(item));
  }

  void call(const std::byte* in, std::byte* out, size_t count) {
    if (group_.size() == 1) return;
    schedule_.calls.emplace_back([=, scatter = parts_ > 1, type = form_.type, op = op_](
                                     const auto& library, auto comm, auto stream) {
      const auto reduce = scatter ? library.reduce_scatter : library.all_reduce;
      return reduce(in, out, count, type, op, comm, stream);
    });
  }

  [[nodiscard]] Part part_of(const Item& item, size_t index) const {
    const size_t values = item.info().bytes() / size_of(form_.own);
    if (parts_ == 1) return {0, values};
    const auto rows = static_cast<size_t>(item.info().shape[0]);
    const size_t first_row = index * (rows / parts_) + std::min(index, rows % parts_);
    return {first_row * (values / rows), runtime::share_of(rows, parts_, index) * (values / rows)};
  }

  [[nodiscard]] size_t room_for(const Item& item) const {
    return padded(part_of(item, 0).count * size_of(form_.carried));
  }
  [[nodiscard]] Reduction reduction_of(const Item& item) const {
    return Reduction::of(item.signature(), item.info().dtype, group_.size());
  }
  [[nodiscard]] Conversion packing(const Item& item) const {
    if (item.in != nullptr) {
      return {form_.own, form_.carried, reduction_of(item).prescale / headroom_};
    }
    return {.from = form_.own,
            .to = form_.carried,
            .fill = runtime::identity_bits(item.info().dtype, signature_.reduction)};
  }
  [[nodiscard]] Conversion unpacking(const Item& item) const {
    return {form_.carried, form_.own, reduction_of(item).postscale * headroom_, divisor_};
  }

  const Pack& pack_;
  const Group& group_;
  Schedule& schedule_;
  const Signature& signature_;
  Form form_;
  const size_t parts_;
  const size_t own_part_;
  nccl::Op op_;
  int32_t divisor_ = 1;
  /// A power of two that divides the inputs and multiplies their sum.
  double headroom_ = 1;
};

}  // namespace

const char* beyond_library(Items items, size_t ranks) {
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
  std::map<Scalar, Pack> packs;
  for (const Item& item : items) {
    if (item.info().bytes() >= kAloneBytes) {
      Reducer({&item}, group, schedule).plan();
    } else if (item.info().bytes() > 0) {
      packs[form_of(item.info().dtype).own].push_back(&item);
    }
  }
  for (const auto& [scalar, pack] : packs) Reducer(pack, group, schedule).plan();
}

}  // namespace hvdrun::gpu
