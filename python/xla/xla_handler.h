// The two XLA custom calls that every collective is lowered to, on every platform:
//
//   hvdrun_start(token, inputs..., [counts])          -> (token, ticket, inputs..., results...)
//   hvdrun_done(token, ticket, inputs..., results...) -> (token, results..., [counts])
//
// The start aliases the inputs, and the done aliases the results, so that both last from one call
// to the other. A single buffer aliased through both would not be safe: in loops and branches XLA
// may then copy it in between, while the runtime is writing it.
//
// The attribute "spec" is a CallSpec, and xla_call.h describes the counts. Tokens only order the
// calls. The ticket's address links a done to its start: on a GPU its contents are out of reach.
#pragma once

#include "hvdrun/hvdrun.h"
#include "python/xla/xla_ffi.h"

extern "C" {

HVDRUN_API hvdrun::xla::ffi::Handler* hvdrun_xla_start_handler(hvdrun_device device);
HVDRUN_API hvdrun::xla::ffi::Handler* hvdrun_xla_done_handler(hvdrun_device device);
}

namespace hvdrun::xla {

/// Registers both calls for the host, CUDA and ROCm. Throws Failure.
void register_handlers(const ffi::Api& api);

}  // namespace hvdrun::xla
