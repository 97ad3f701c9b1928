// Lets a TensorFlow graph call Python through the same ops and custom calls as a collective, and in
// order with the collectives. A call of kind kHostCall takes one float64 tensor, and its result is
// meaningless.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "python/xla/call_spec.h"

extern "C" {

/// Runs on one of the framework's threads, and may wait for collectives. `text` is the call's name.
/// To fail the step, it writes a message into the zero-filled buffer `error` and returns false.
using hvdrun_xla_host_function = bool (*)(const char* text, const double* values, size_t count,
                                          char* error, size_t error_bytes);

HVDRUN_API void hvdrun_xla_set_host_function(hvdrun_xla_host_function function);
}

namespace hvdrun::xla {

/// The CallSpec::kind of a call to Python. It is outside the range of hvdrun_op_kind.
inline constexpr int32_t kHostCall = 100;

/// Throws Failure. Thread-safe.
void call_host_function(const CallSpec& spec, std::span<const double> values);

}  // namespace hvdrun::xla
