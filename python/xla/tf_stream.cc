#include "python/xla/tf_stream.h"

#include "python/xla/eigen_gpu.h"

namespace hvdrun::xla::tf {
namespace {

using EigenDeviceOf = const eigen::GpuDevice&(const TF_OpKernelContext*);

/// OpKernelContext::eigen_device<Eigen::GpuDevice>(). The C API's context is that class.
EigenDeviceOf* eigen_device_of() {
  static auto* const function = reinterpret_cast<EigenDeviceOf*>(
      symbol("_ZNK10tensorflow15OpKernelContext12eigen_deviceIN5Eigen9GpuDeviceEEERKT_v"));
  return function;
}

void* find_stream(TF_OpKernelContext* context) {
  // A plug-in may take over the name "GPU", and its kernels have no Eigen device.
  if (const Status status; api().GetStream(context, status.get()) != nullptr) {
    throw Failure(Code::kUnimplemented,
                  "hvdrun: a plug-in has replaced the GPUs of a TensorFlow that was built for CUDA "
                  "or ROCm\n  Use the plug-in with the package tensorflow-cpu.");
  }
  return eigen_device_of()(context).stream_interface->stream();
}

}  // namespace

StreamFinder* builtin_stream_finder() {
  eigen_device_of();
  return find_stream;
}

}  // namespace hvdrun::xla::tf
