#pragma once

#include "python/xla/tf_api.h"

namespace hvdrun::xla::tf {

/// Returns the CUDA or HIP stream in which a kernel's tensors are computed. Throws Failure.
using StreamFinder = void*(TF_OpKernelContext*);

/// Returns the StreamFinder for TensorFlow's built-in GPU devices. The C API gives a stream only on
/// a pluggable device, so this finder uses the Eigen device, as TensorFlow's C++ kernels do. Throws
/// Failure if this TensorFlow does not export the symbol for that.
StreamFinder* builtin_stream_finder();

}  // namespace hvdrun::xla::tf
