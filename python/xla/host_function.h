// Lets a TensorFlow graph call Python, by any route that a collective can take and in order with
// the collectives. A call of kind kHostCall has one float64 tensor, and a result of no meaning.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "python/xla/call_spec.h"

extern "C" {

/// Runs on one of the framework's threads, and may wait for collectives. `text` is the call's name.
/// To fail the step, it writes a message into `error`, which is full of zeros, and returns false.
using hvdrun_xla_host_function = bool (*)(const char* text, const double* values, size_t count,
                                          char* error, size_t error_bytes);

HVDRUN_API void hvdrun_xla_set_host_function(hvdrun_xla_host_function function);
}

namespace hvdrun::xla {

/// The value of CallSpec::kind, beyond those of hvdrun_op_kind.
inline constexpr int32_t kHostCall = 100;

/// Throws Failure. Thread-safe.
void call_host_function(const CallSpec& spec, std::span<const double> values);

}  // namespace hvdrun::xla
