// Allreduce and reducescatter.

#include <map>

#include "runtime/gpu/plan.h"
#include "runtime/identity.h"

namespace hvdrun::gpu {
namespace {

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
    if (signature_.reduction != HVDRUN_AVERAGE) return;
    // The library's average saves a pass over the result. It multiplies by 1/n in the tensor's own
    // type first, which would lose too much in 16 bits.
    const bool precise = form_.own == Scalar::kFloat32 || form_.own == Scalar::kFloat64;
    if (precise && group.size() > 1) {
      op_ = nccl::kAverage;
    } else {
      divisor_ = static_cast<int32_t>(group.size());
    }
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
    call(buffer, result, stride / size_of(form_.carried));
  }

 private:
  void plan_without_packing(const Item& item) {
    const size_t count = part_of(item, 0).count;
    const size_t bytes = item.info().bytes();
    std::byte* const out = item.out != nullptr ? item.out : schedule_.scratch(bytes / parts_);
    const std::byte* in = item.in;
    if (in == nullptr || signature_.prescale != 1 || group_.size() == 1) {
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
  [[nodiscard]] Conversion packing(const Item& item) const {
    if (item.in != nullptr) return {form_.own, form_.carried, item.signature().prescale};
    return {.from = form_.own,
            .to = form_.carried,
            .fill = runtime::identity_bits(item.info().dtype, signature_.reduction)};
  }
  [[nodiscard]] Conversion unpacking(const Item& item) const {
    return {form_.carried, form_.own, item.signature().postscale, divisor_};
  }

  const Pack& pack_;
  const Group& group_;
  Schedule& schedule_;
  const Signature& signature_;
  const Form form_;
  const size_t parts_;
  const size_t own_part_;
  nccl::Op op_;
  int32_t divisor_ = 1;
};

}  // namespace

const char* beyond_library(Items items) {
  for (const Item& item : items) {
    const hvdrun_reduction reduction = item.signature().reduction;
    if (reduction == HVDRUN_ADASUM) return "Adasum";
    if (reduction == HVDRUN_PRODUCT && runtime::is_complex(item.info().dtype)) {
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
