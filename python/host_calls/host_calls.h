// XLA custom calls that let a compiled function keep a count, call Python, and wait for that call:
//
//   hvdrun_count(token)                           -> (token, s32[])
//   hvdrun_call_python(token, s32[rows, columns]) -> (token, s32[])
//   hvdrun_wait(any, arrays...)                   -> (arrays...)
//
// The string attribute "id" is the number of the counter, or of the Python function. The result of
// hvdrun_call_python is always 1, and anything that uses the result is computed after the call.
//
// hvdrun_wait does nothing, and its results must alias the arrays. It makes the arrays' consumers
// depend on its first operand. XLA's own optimization barrier cannot do that on the CPU, where XLA
// removes it too early.
//
// JAX's own callbacks are unsuitable: a function that contains a callback is dispatched
// synchronously and is left out of the persistent compilation cache, even if the callback's branch
// is never taken.
//
// All functions are thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>

#include "hvdrun/hvdrun.h"
#include "python/xla/xla_ffi.h"

extern "C" {

/// Runs on one of XLA's threads. To fail the computation, it writes a message to `error`.
using hvdrun_python_callback = void (*)(int64_t id, const int32_t* words, size_t rows,
                                        size_t columns, char* error, size_t error_size);

HVDRUN_API void hvdrun_set_python_callback(hvdrun_python_callback callback);

/// Adds one to a counter, which starts at zero, and returns the new count.
HVDRUN_API int32_t hvdrun_next_count(int64_t id);

HVDRUN_API hvdrun::xla::ffi::Handler* hvdrun_count_handler(hvdrun_device device);
HVDRUN_API hvdrun::xla::ffi::Handler* hvdrun_call_python_handler(hvdrun_device device);
HVDRUN_API hvdrun::xla::ffi::Handler* hvdrun_wait_handler(hvdrun_device device);
}
