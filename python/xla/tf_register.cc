// Registers the ops, their kernels and the XLA handlers while tf.load_op_library loads this file.

#include <string>
#include <vector>

#include "python/xla/tf_kernels.h"
#include "python/xla/xla_handler.h"

namespace hvdrun::xla::tf {
namespace {

struct Op {
  const char* name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  bool has_spec = false;
  Compute* compute = nullptr;
  ComputeAsync* compute_async = nullptr;
  Compute* compile = nullptr;
};

std::vector<Op> ops() {
  return {
      {.name = "HvdrunCollective",
       .inputs = {"splits: int32", "padded_rows: int32", "tensors: T"},
       .outputs = {"received: int32", "results: T"},
       .has_spec = true,
       .compute = compute_collective},
      {.name = "HvdrunStart",
       .inputs = {"token: int64", "zero: int32", "one: int32", "splits: int32",
                  "padded_rows: int32", "tensors: T"},
       .outputs = {"next_token: int64", "ticket: int64", "is_compiled: int32"},
       .has_spec = true,
       .compute = compute_start,
       .compile = compile_start},
      {.name = "HvdrunDone",
       .inputs = {"ticket: int64", "received_stand_in: int32", "result_stand_ins: T"},
       .outputs = {"received: int32", "results: T"},
       .compute_async = compute_done,
       .compile = compile_done},
  };
}

void define(const Op& op) {
  TF_OpDefinitionBuilder* builder = api().NewOpDefinitionBuilder(op.name);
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

void add_kernel(const Op& op, TF_KernelBuilder* builder) {
  const Status status;
  api().RegisterKernelBuilder(op.name, builder, status.get());
  status.check();
}

void add_kernels(const Op& op) {
  Create* create = op.has_spec ? create_spec : nullptr;
  Destroy* destroy = op.has_spec ? destroy_spec : nullptr;
  // "DEFAULT" is every other device, pluggable ones included. TensorFlow copies to and from it.
  for (const char* device : {"CPU", "DEFAULT"}) {
    TF_KernelBuilder* builder =
        op.compute != nullptr
            ? api().NewKernelBuilder(op.name, device, create, op.compute, destroy)
            : api().NewAsyncKernelBuilder(op.name, device, create, op.compute_async, destroy);
    for (const auto* arguments : {&op.inputs, &op.outputs}) {
      for (const std::string& argument : *arguments) {
        api().KernelBuilder_HostMemory(builder, argument.substr(0, argument.find(':')).c_str());
      }
    }
    add_kernel(op, builder);
  }
  if (op.compile == nullptr) return;
  for (const char* device : {"XLA_CPU_JIT", "XLA_GPU_JIT"}) {
    add_kernel(op, api().NewKernelBuilder(op.name, device, create, op.compile, destroy));
  }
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
    define(op);
    add_kernels(op);
  }
});

// TensorFlow has no C function that gives the table. This is xla::ffi::GetXlaFfiApi().
const ffi::Api& xla_api() {
  return *reinterpret_cast<const ffi::Api* (*)()>(symbol("_ZN3xla3ffi12GetXlaFfiApiEv"))();
}

const std::string kXlaError = error_of([] { register_handlers(xla_api()); });
const std::string kGpuError = error_of([] { require_gpu_support(xla_api()); });

}  // namespace
}  // namespace hvdrun::xla::tf

extern "C" {

/// Why the ops, the XLA handlers, or those for GPUs cannot be used. Empty if they can.
HVDRUN_API const char* hvdrun_tensorflow_ops_error() { return hvdrun::xla::tf::kOpsError.c_str(); }
HVDRUN_API const char* hvdrun_tensorflow_xla_error() { return hvdrun::xla::tf::kXlaError.c_str(); }
HVDRUN_API const char* hvdrun_tensorflow_gpu_error() { return hvdrun::xla::tf::kGpuError.c_str(); }
}
