// The XLA custom calls that collectives are lowered to. These two work on every platform:
//
//   hvdrun_start(token, inputs..., [counts])          -> (token, ticket, inputs..., results...)
//   hvdrun_done(token, ticket, inputs..., results...) -> (token, results..., [counts])
//
// hvdrun_start aliases the inputs and hvdrun_done aliases the results, so that both stay allocated
// between the two calls. A single buffer aliased through both would not be safe: in loops and
// branches XLA may then copy it in between, while the runtime is writing it.
//
// On the CPU the runtime works on copies, so XLA need not keep any tensor between the two calls.
// There a collective whose results are shaped like its inputs has a short form, which lets XLA
// reuse the memory of one bucket of gradients for the next:
//
//   hvdrun_start(token, inputs..., [counts]) -> (token, ticket)
//   hvdrun_done(token, ticket)               -> (token, results..., [counts])
//
// A saved graph may run the short form on a GPU. The tensors then go through host memory.
//
// On the CPU, if nothing runs between the two calls, a single call does both without copies:
//
//   hvdrun_run(token, inputs..., [counts]) -> (token, results..., [counts])
//
// The attribute "spec" is a CallSpec, and xla_call.h describes the counts. Tokens only order the
// calls. hvdrun_done finds its hvdrun_start by the ticket's address, because on a GPU the host
// cannot read the ticket's contents.
//
// hvdrun_prepare_memory asks for huge pages for its results, and does not write them. Nothing reads
// them, so XLA reuses that memory for the tensors that it computes next.
//
//   hvdrun_prepare_memory() -> (results...)
#pragma once

#include "hvdrun/hvdrun.h"
#include "python/xla/xla_ffi.h"

extern "C" {

HVDRUN_API hvdrun::xla::ffi::Handler* hvdrun_xla_start_handler(hvdrun_device device);
HVDRUN_API hvdrun::xla::ffi::Handler* hvdrun_xla_done_handler(hvdrun_device device);
HVDRUN_API hvdrun::xla::ffi::Handler* hvdrun_xla_run_handler();
}

namespace hvdrun::xla {

/// Registers TensorFlow's calls for the host, CUDA and ROCm. Throws Failure.
void register_handlers(const ffi::Api& api);

}  // namespace hvdrun::xla
