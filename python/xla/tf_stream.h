#pragma once

#include "python/xla/tf_api.h"

namespace hvdrun::xla::tf {

/// Gives the CUDA or HIP stream in which a kernel's tensors are computed, and throws Failure.
using StreamFinder = void*(TF_OpKernelContext*);

/// The StreamFinder for TensorFlow's own GPUs. The C API gives a stream only on a pluggable device,
/// so it asks as TensorFlow's C++ kernels do. Throws Failure if this TensorFlow offers no way.
StreamFinder* builtin_stream_finder();

}  // namespace hvdrun::xla::tf
