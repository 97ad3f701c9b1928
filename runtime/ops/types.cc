#include "runtime/ops/types.h"

#include <array>

namespace hvdrun::runtime {
namespace {

struct DtypeFacts {
  std::string_view name;
  size_t size;
};

constexpr std::array<DtypeFacts, 15> kDtypes{{{"uint8", 1},
                                              {"int8", 1},
                                              {"uint16", 2},
                                              {"int16", 2},
                                              {"int32", 4},
                                              {"int64", 8},
                                              {"float16", 2},
                                              {"float32", 4},
                                              {"float64", 8},
                                              {"bool", 1},
                                              {"bfloat16", 2},
                                              {"complex64", 8},
                                              {"complex128", 16},
                                              {"uint32", 4},
                                              {"uint64", 8}}};

size_t product(std::span<const int64_t> dimensions) {
  size_t count = 1;
  for (const int64_t dimension : dimensions) count *= dimension;
  return count;
}

}  // namespace

size_t size_of(hvdrun_dtype dtype) { return kDtypes.at(dtype).size; }

bool is_real_float(hvdrun_dtype dtype) {
  return dtype == HVDRUN_FLOAT16 || dtype == HVDRUN_BFLOAT16 || dtype == HVDRUN_FLOAT32 ||
         dtype == HVDRUN_FLOAT64;
}

bool is_complex(hvdrun_dtype dtype) {
  return dtype == HVDRUN_COMPLEX64 || dtype == HVDRUN_COMPLEX128;
}

std::string_view name_of(hvdrun_dtype dtype) { return kDtypes.at(dtype).name; }

std::string_view name_of(hvdrun_reduction reduction) {
  return std::array{"Average", "Sum", "Adasum", "Min", "Max", "Product"}.at(reduction);
}

std::string_view name_of(hvdrun_op_kind kind) {
  return std::array{"allreduce",         "allgather", "broadcast", "alltoall", "reducescatter",
                    "barrier",           "join",      "send",      "recv",     "add_process_set",
                    "remove_process_set"}
      .at(kind);
}

std::string_view name_of(hvdrun_device device) {
  return std::array{"CPU", "CUDA", "ROCm"}.at(device);
}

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
