#include "python/xla/host_function.h"

#include <array>
#include <atomic>

namespace hvdrun::xla {
namespace {

std::atomic<hvdrun_xla_host_function>& host_function() {
  static std::atomic<hvdrun_xla_host_function> function = nullptr;
  return function;
}

}  // namespace

void call_host_function(const CallSpec& spec, std::span<const double> values) {
  const hvdrun_xla_host_function function = host_function();
  if (function == nullptr) {
    throw Failure(Code::kFailedPrecondition, "hvdrun: import hvdrun.tensorflow to run this graph");
  }
  std::array<char, 4096> error{};
  if (!function(spec.name.c_str(), values.data(), values.size(), error.data(), error.size())) {
    throw Failure(Code::kFailedPrecondition, std::string("hvdrun: ") + error.data());
  }
}

}  // namespace hvdrun::xla

void hvdrun_xla_set_host_function(hvdrun_xla_host_function function) {
  hvdrun::xla::host_function() = function;
}
