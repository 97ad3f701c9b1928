// The kernels of the TensorFlow ops. tf_register.cc lists their inputs and outputs.
#pragma once

#include "python/xla/tf_api.h"
#include "python/xla/tf_stream.h"

namespace hvdrun::xla::tf {

/// The state of a kernel whose op has a "spec" attribute.
Create create_spec;
Destroy destroy_spec;

/// For tensors in host memory.
Compute compute_collective;
Compute compute_start;
ComputeAsync compute_done;

/// For tensors on a GPU. Call set_gpus() before any of them can run.
Compute compute_collective_on_gpu;
Compute compute_start_on_gpu;
ComputeAsync compute_done_on_gpu;

void set_gpus(hvdrun_device vendor, StreamFinder* find_stream);

/// compute_done has to copy TensorFlow's callback, which is a C++ object. Throws Failure unless
/// that is of the same type as a std::function<void()> of this library.
void require_known_callback_type();

/// While XLA compiles, a tensor stands for an expression, and all that a kernel written against
/// the C API can do is hand one on, unless it is empty. These hand on scalars, and the flag that
/// they raise selects the branch of the graph that holds the custom calls.
Compute compile_start;
Compute compile_done;

}  // namespace hvdrun::xla::tf
