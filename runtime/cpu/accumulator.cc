#include "runtime/cpu/accumulator.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "runtime/ops/types.h"

namespace hvdrun::runtime {
namespace {

/// A wide sum is the true sum times this, so that sums of float64 fit too.
constexpr double kWideScale = 0x1p-32;

Reduction on_real_parts(Reduction reduction) {
  if (!reduction.averages_floats()) return reduction;
  if (reduction.dtype == HVDRUN_COMPLEX64) reduction.dtype = HVDRUN_FLOAT32;
  if (reduction.dtype == HVDRUN_COMPLEX128) reduction.dtype = HVDRUN_FLOAT64;
  return reduction;
}

}  // namespace

Accumulator::Accumulator(const Reduction& reduction, size_t bytes)
    : reduction_(on_real_parts(reduction)),
      divides_(reduction.averages_floats() && reduction.postscale == 1 &&
               !std::has_single_bit(reduction.members)),
      unit_(size_of(reduction_.dtype)),
      count_(bytes / unit_),
      combine_(kernels().combine(reduction_.dtype, reduction_.op)),
      floats_(kernels().floats(reduction_.dtype)) {}

void Accumulator::combine(size_t offset, std::byte* out, const std::byte* so_far,
                          const std::byte* next, size_t bytes) {
  const size_t count = bytes / unit_;
  if (!reduction_.averages_floats()) return combine_(out, so_far, next, count);
  for (size_t done = 0; done < count;) {
    size_t at = done * unit_;
    done += floats_.add_while_finite(out + at, so_far + at, next + at, count - done);
    if (done == count) break;
    at = done * unit_;
    const size_t size = std::min(kBlock, count - done);
    add_with_overflow(offset / unit_ + done, out + at, so_far + at, next + at, size);
    done += size;
  }
}

void Accumulator::add_with_overflow(size_t first, std::byte* out, const std::byte* so_far,
                                    const std::byte* next, size_t count) {
  std::array<double, kBlock> before{};
  std::array<double, kBlock> added{};
  std::array<double, kBlock> after{};
  floats_.to_doubles(before.data(), so_far, count);
  floats_.to_doubles(added.data(), next, count);
  combine_(out, so_far, next, count);
  floats_.to_doubles(after.data(), out, count);
  for (size_t i = 0; i < count; ++i) {
    if (std::isfinite(after[i])) continue;
    const double sum = wide_sum(first + i, before[i]) + added[i] * kWideScale;
    // Infinities and NaNs among the inputs need no table, as the running sum passes them on.
    if (wide_sums_.empty() && !std::isfinite(sum)) continue;
    wide_sums_.resize(count_, std::numeric_limits<double>::quiet_NaN());
    wide_sums_[first + i] = sum;
  }
}

double Accumulator::wide_sum(size_t index, double running_sum) const {
  const bool overflowed = !wide_sums_.empty() && !std::isnan(wide_sums_[index]);
  return overflowed ? wide_sums_[index] : running_sum * kWideScale;
}

double Accumulator::average_of(double wide_sum) const {
  // A rounded reciprocal could carry the average of the largest values to infinity.
  return wide_sum / static_cast<double>(reduction_.members) * reduction_.postscale / kWideScale;
}

template <typename Visit>
void Accumulator::visit_not_finite(const std::byte* data, Visit visit) const {
  for (size_t done = 0; done < count_;) {
    done += floats_.skip_finite(data + done * unit_, count_ - done);
    if (done == count_) break;
    std::array<double, kBlock> block{};
    const std::span values(block.data(), std::min(kBlock, count_ - done));
    floats_.to_doubles(values.data(), data + done * unit_, values.size());
    visit(done, values);
    done += values.size();
  }
}

void Accumulator::divide(std::byte* result) const {
  if (divides_) floats_.divide(result, count_, reduction_.members);
}

void Accumulator::finish(std::byte* data) const {
  scale_into(data, data, count_, reduction_.dtype, factor());
  divide(data);
  if (wide_sums_.empty()) return;
  visit_not_finite(data, [&](size_t first, std::span<double> values) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (!std::isnan(wide_sums_[first + i])) values[i] = average_of(wide_sums_[first + i]);
    }
    floats_.from_doubles(data + first * unit_, values.data(), values.size());
  });
}

void Accumulator::append_wide_sums(const std::byte* partial, const std::byte* result,
                                   std::vector<double>& sums) const {
  visit_not_finite(result, [&](size_t first, std::span<double> values) {
    std::array<double, kBlock> own{};
    floats_.to_doubles(own.data(), partial + first * unit_, values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      if (!std::isfinite(values[i])) sums.push_back(wide_sum(first + i, own[i]));
    }
  });
}

std::span<const double> Accumulator::repair(std::byte* result,
                                            std::span<const double> totals) const {
  size_t used = 0;
  visit_not_finite(result, [&](size_t first, std::span<double> values) {
    for (double& value : values) {
      if (!std::isfinite(value)) value = average_of(totals[used++]);
    }
    floats_.from_doubles(result + first * unit_, values.data(), values.size());
  });
  return totals.subspan(used);
}

}  // namespace hvdrun::runtime
