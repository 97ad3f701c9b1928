#include "runtime/ops/identity.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/ops/types.h"

namespace hvdrun::runtime {
namespace {

static_assert(std::endian::native == std::endian::little);

struct IdentityBits {
  uint64_t one;
  uint64_t lowest;
  uint64_t highest;
};

IdentityBits identity_bits_of(hvdrun_dtype dtype) {
  const size_t bits = 8 * std::min(size_of(dtype), sizeof(uint64_t));
  const uint64_t top_bit = uint64_t{1} << (bits - 1);
  switch (dtype) {
    case HVDRUN_BOOL:
      return {1, 0, 1};
    case HVDRUN_UINT8:
    case HVDRUN_UINT16:
    case HVDRUN_UINT32:
    case HVDRUN_UINT64:
      return {1, 0, top_bit | (top_bit - 1)};
    case HVDRUN_INT8:
    case HVDRUN_INT16:
    case HVDRUN_INT32:
    case HVDRUN_INT64:
      return {1, top_bit, top_bit - 1};
    // The lowest and the highest float are the infinities.
    case HVDRUN_FLOAT16:
      return {0x3c00, 0xfc00, 0x7c00};
    case HVDRUN_BFLOAT16:
      return {0x3f80, 0xff80, 0x7f80};
    case HVDRUN_FLOAT32:
    case HVDRUN_COMPLEX64:
      return {0x3f800000, 0xff800000, 0x7f800000};
    case HVDRUN_FLOAT64:
    case HVDRUN_COMPLEX128:
      break;
  }
  return {0x3ff0000000000000, 0xfff0000000000000, 0x7ff0000000000000};
}

}  // namespace

uint64_t identity_bits(hvdrun_dtype dtype, hvdrun_reduction reduction) {
  if (reduction == HVDRUN_PRODUCT) return identity_bits_of(dtype).one;
  if (reduction == HVDRUN_MIN) return identity_bits_of(dtype).highest;
  if (reduction == HVDRUN_MAX) return identity_bits_of(dtype).lowest;
  // Adasum, like a sum, merges a vector with zeros into that vector.
  return 0;
}

void fill_with_identity(void* out, size_t count, hvdrun_dtype dtype, hvdrun_reduction reduction) {
  if (count == 0) return;
  const uint64_t element[2] = {identity_bits(dtype, reduction), 0};
  auto* const bytes = static_cast<std::byte*>(out);
  const size_t total = count * size_of(dtype);
  if (element[0] == 0) {
    std::memset(bytes, 0, total);
    return;
  }
  std::memcpy(bytes, element, size_of(dtype));
  for (size_t filled = size_of(dtype); filled < total; filled *= 2) {
    std::memcpy(bytes + filled, bytes, std::min(filled, total - filled));
  }
}

}  // namespace hvdrun::runtime
