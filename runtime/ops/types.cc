#include "runtime/ops/types.h"

namespace hvdrun::runtime {
namespace {

size_t product(std::span<const int64_t> dimensions) {
  size_t count = 1;
  for (const int64_t dimension : dimensions) count *= dimension;
  return count;
}

}  // namespace

std::string shape_text(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t dimension : shape) {
    text += (text.empty() ? "" : ", ") + std::to_string(dimension);
  }
  return "[" + text + "]";
}

size_t TensorInfo::elements() const { return product(shape); }

size_t TensorInfo::row_bytes() const {
  return product(std::span(shape).subspan(1)) * size_of(dtype);
}

}  // namespace hvdrun::runtime
