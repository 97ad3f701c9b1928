#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/wire.h"
#include "hvdrun/hvdrun.h"
#include "runtime/ops/operations.h"
#include "runtime/ops/tensor_traits.h"

namespace hvdrun::runtime {

using Shape = std::vector<int64_t>;

/// An error that the C API reports with the given status. An InputError becomes
/// HVDRUN_INVALID_ARGUMENT, and any other exception HVDRUN_ABORTED.
class StatusError : public Error {
 public:
  StatusError(hvdrun_status status, const std::string& message) : Error(message), status_(status) {}
  [[nodiscard]] hvdrun_status status() const { return status_; }

 private:
  hvdrun_status status_;
};

/// "[2, 3]"
std::string shape_text(std::span<const int64_t> shape);

struct TensorInfo {
  hvdrun_dtype dtype = HVDRUN_UINT8;
  Shape shape;
  HVDRUN_WIRE_FIELDS(dtype, shape)
  bool operator==(const TensorInfo&) const = default;

  [[nodiscard]] size_t elements() const;
  [[nodiscard]] size_t bytes() const { return elements() * size_of(dtype); }
  /// The size of one slice along the first dimension. The tensor must not be a scalar.
  [[nodiscard]] size_t row_bytes() const;
};

/// The size of part `index` when `total` is split evenly into `parts`. The first `total % parts`
/// parts are larger by one.
inline size_t share_of(size_t total, size_t parts, size_t index) {
  return total / parts + (index < total % parts ? 1 : 0);
}

}  // namespace hvdrun::runtime
