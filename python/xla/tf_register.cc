// Registers the ops, their kernels and the XLA handlers while tf.load_op_library loads this file.

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "python/xla/tf_kernels.h"
#include "python/xla/xla_handler.h"

namespace hvdrun::xla::tf {
namespace {

/// One of the two is set.
struct Kernel {
  Compute* compute = nullptr;
  ComputeAsync* compute_async = nullptr;
};

/// Each op is registered under two names. The first takes its tensors in host memory on every
/// device. The second has a kernel for GPUs too, and is for results whose shapes are known at once.
struct Op {
  const char* name;
  const char* gpu_name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  bool has_spec = false;
  Kernel on_host;
  Kernel on_gpu;
  Compute* compile = nullptr;
};

/// What stays in a GPU's memory. The token is never read, and a copy would wait for the stream.
/// "received" is empty. If it were a host output, an eager op would copy int32 tensors to the GPU
/// and then read them as host memory: see IntArgsAndRetvalsOnDevice in TensorFlow's execute.cc.
constexpr std::string_view kGpuArguments[] = {"token", "next_token", "tensors", "received",
                                              "results"};

std::vector<Op> ops() {
  return {
      {.name = "HvdrunCollective",
       .gpu_name = "HvdrunGpuCollective",
       .inputs = {"splits: int32", "padded_rows: int32", "tensors: T"},
       .outputs = {"received: int32", "results: T"},
       .has_spec = true,
       .on_host = {.compute = compute_collective},
       .on_gpu = {.compute = compute_collective_on_gpu}},
      {.name = "HvdrunStart",
       .gpu_name = "HvdrunGpuStart",
       .inputs = {"token: int64", "zero: int32", "one: int32", "splits: int32",
                  "padded_rows: int32", "tensors: T"},
       .outputs = {"next_token: int64", "ticket: int64", "is_compiled: int32"},
       .has_spec = true,
       .on_host = {.compute = compute_start},
       .on_gpu = {.compute = compute_start_on_gpu},
       .compile = compile_start},
      {.name = "HvdrunDone",
       .gpu_name = "HvdrunGpuDone",
       .inputs = {"ticket: int64", "received_stand_in: int32", "result_stand_ins: T"},
       .outputs = {"received: int32", "results: T"},
       .on_host = {.compute_async = compute_done},
       .on_gpu = {.compute_async = compute_done_on_gpu},
       .compile = compile_done},
  };
}

void define(const Op& op, const char* name) {
  TF_OpDefinitionBuilder* builder = api().NewOpDefinitionBuilder(name);
  api().OpDefinitionBuilderAddAttr(
      builder,
      "T: list({bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, bfloat16, half, "
      "float, double, complex64, complex128})");
  if (op.has_spec) api().OpDefinitionBuilderAddAttr(builder, "spec: string");
  for (const auto& input : op.inputs) api().OpDefinitionBuilderAddInput(builder, input.c_str());
  for (const auto& output : op.outputs) api().OpDefinitionBuilderAddOutput(builder, output.c_str());
  api().OpDefinitionBuilderSetIsStateful(builder, true);
  api().OpDefinitionBuilderSetShapeInferenceFunction(builder,
                                                     api().ShapeInferenceContextSetUnknownShape);
  const Status status;
  api().RegisterOpDefinition(builder, status.get());
  status.check();
}

TF_KernelBuilder* new_kernel(const Op& op, const char* name, const char* device, Kernel kernel) {
  Create* create = op.has_spec ? create_spec : nullptr;
  Destroy* destroy = op.has_spec ? destroy_spec : nullptr;
  return kernel.compute != nullptr
             ? api().NewKernelBuilder(name, device, create, kernel.compute, destroy)
             : api().NewAsyncKernelBuilder(name, device, create, kernel.compute_async, destroy);
}

void keep_on_host(const Op& op, TF_KernelBuilder* builder,
                  std::span<const std::string_view> except) {
  for (const auto* arguments : {&op.inputs, &op.outputs}) {
    for (const std::string& argument : *arguments) {
      const std::string name = argument.substr(0, argument.find(':'));
      if (std::ranges::count(except, name) == 0)
        api().KernelBuilder_HostMemory(builder, name.c_str());
    }
  }
}

void add_kernel(const char* name, TF_KernelBuilder* builder) {
  const Status status;
  api().RegisterKernelBuilder(name, builder, status.get());
  status.check();
}

void add_kernels(const Op& op, const char* name) {
  // "DEFAULT" is every other device, pluggable ones included. TensorFlow copies to and from it.
  for (const char* device : {"CPU", "DEFAULT"}) {
    TF_KernelBuilder* builder = new_kernel(op, name, device, op.on_host);
    keep_on_host(op, builder, {});
    add_kernel(name, builder);
  }
  if (op.compile == nullptr) return;
  for (const char* device : {"XLA_CPU_JIT", "XLA_GPU_JIT"}) {
    add_kernel(name, new_kernel(op, name, device, {.compute = op.compile}));
  }
}

void add_gpu_kernel(const Op& op, const char* device) {
  TF_KernelBuilder* builder = new_kernel(op, op.gpu_name, device, op.on_gpu);
  keep_on_host(op, builder, kGpuArguments);
  api().KernelBuilder_Priority(builder, 1);  // It wins over any other kernel for that device.
  add_kernel(op.gpu_name, builder);
}

std::string error_of(const auto& action) {
  try {
    action();
    return "";
  } catch (const std::exception& error) {
    return error.what();
  }
}

const std::string kOpsError = error_of([] {
  require_known_callback_type();
  for (const Op& op : ops()) {
    for (const char* name : {op.name, op.gpu_name}) {
      define(op, name);
      add_kernels(op, name);
    }
  }
});

// TensorFlow has no C function that gives the table. This is xla::ffi::GetXlaFfiApi().
const ffi::Api& xla_api() {
  return *reinterpret_cast<const ffi::Api* (*)()>(symbol("_ZN3xla3ffi12GetXlaFfiApiEv"))();
}

const std::string kXlaError = error_of([] { register_handlers(xla_api()); });

}  // namespace
}  // namespace hvdrun::xla::tf

extern "C" {

/// Why the ops or the XLA handlers cannot be used. Empty if they can.
HVDRUN_API const char* hvdrun_tensorflow_ops_error() { return hvdrun::xla::tf::kOpsError.c_str(); }
HVDRUN_API const char* hvdrun_tensorflow_xla_error() { return hvdrun::xla::tf::kXlaError.c_str(); }

/// Adds the kernels for GPUs, as those of TensorFlow's `device_type`. Only the first call counts.
/// `find_stream` is null for TensorFlow's own GPUs. Returns why it failed, or an empty text.
HVDRUN_API const char* hvdrun_tensorflow_add_gpu_kernels(
    const char* device_type, hvdrun_device vendor, hvdrun::xla::tf::StreamFinder* find_stream) {
  using namespace hvdrun::xla::tf;
  static const std::string error = error_of([&] {
    set_gpus(vendor, find_stream != nullptr ? find_stream : builtin_stream_finder());
    for (const Op& op : ops()) add_gpu_kernel(op, device_type);
  });
  return error.c_str();
}
}
