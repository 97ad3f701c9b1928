// Reads the stream of a real Eigen::GpuDevice through our own declaration of it. test_native.py
// builds this against TensorFlow's copy of Eigen, and runs it. It makes no call to CUDA.

#define EIGEN_USE_GPU

#include <cstdlib>
#include <unsupported/Eigen/CXX11/Tensor>

#include "python/xla/eigen_gpu.h"

namespace {

class OneStream : public Eigen::StreamInterface {
 public:
  explicit OneStream(gpuStream_t stream) : stream_(stream) {}

  const gpuStream_t& stream() const override { return stream_; }
  const gpuDeviceProp_t& deviceProperties() const override { std::abort(); }
  void* allocate(size_t /*bytes*/) const override { std::abort(); }
  void deallocate(void* /*buffer*/) const override { std::abort(); }
  void* scratchpad() const override { std::abort(); }
  unsigned* semaphore() const override { std::abort(); }

 private:
  gpuStream_t stream_;
};

}  // namespace

int main() {
  char anything = 0;
  const OneStream stream(reinterpret_cast<gpuStream_t>(&anything));
  const Eigen::GpuDevice device(&stream);
  const auto& ours = reinterpret_cast<const hvdrun::xla::eigen::GpuDevice&>(device);
  return ours.stream_interface->stream() == &anything ? 0 : 1;
}
