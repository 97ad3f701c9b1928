// The kernels of the three TensorFlow ops. tf_register.cc lists their inputs and outputs.
#pragma once

#include "python/xla/tf_api.h"

namespace hvdrun::xla::tf {

/// The state of a kernel whose op has a "spec" attribute.
Create create_spec;
Destroy destroy_spec;

Compute compute_collective;
Compute compute_start;
ComputeAsync compute_done;

/// compute_done has to copy TensorFlow's callback, which is a C++ object. Throws Failure unless
/// that is of the same type as a std::function<void()> of this library.
void require_known_callback_type();

/// While XLA compiles, a tensor stands for an expression, and all that a kernel written against
/// the C API can do is hand one on, unless it is empty. These hand on scalars, and the flag that
/// they raise selects the branch of the graph that holds the custom calls.
Compute compile_start;
Compute compile_done;

}  // namespace hvdrun::xla::tf
