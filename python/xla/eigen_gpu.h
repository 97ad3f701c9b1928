// The part of Eigen's GPU device that leads to its stream, declared here so that the build needs no
// TensorFlow. tests/frameworks/eigen_gpu_check.cc compares it with the installed headers.
#pragma once

namespace hvdrun::xla::eigen {

/// Only the positions of the virtual functions matter, and later ones are left out.
class StreamInterface {
 public:
  virtual ~StreamInterface() = default;
  [[nodiscard]] virtual void* const& stream() const = 0;
};

struct GpuDevice {
  const StreamInterface* stream_interface;
};

}  // namespace hvdrun::xla::eigen
