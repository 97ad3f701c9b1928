// The kernels of the TensorFlow ops. tf_register.cc lists their inputs and outputs.
#pragma once

#include "python/xla/tf_api.h"
#include "python/xla/tf_stream.h"

namespace hvdrun::xla::tf {

/// These create and destroy a kernel's state: the CallSpec from its op's "spec" attribute.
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

/// compute_done has to copy TensorFlow's completion callback, which is a C++ object. This throws
/// Failure unless the callback has the same type as this library's std::function<void()>.
void require_known_callback_type();

/// The kernels that run while XLA compiles a graph. Tensors are then symbolic, and a kernel that
/// uses the C API can only forward a non-empty input to an output. So these forward scalars, and
/// compile_start outputs a flag that selects the branch of the graph that holds the custom calls.
Compute compile_start;
Compute compile_done;

}  // namespace hvdrun::xla::tf
