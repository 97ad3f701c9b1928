#include "runtime/gpu/plugin_loader.h"

#include <unistd.h>

#include "base/format.h"
#include "device_probe/shared_library.h"
#include "runtime/ops/types.h"
#include "runtime/settings/settings.h"

#define HVDRUN_QUOTE(name) #name
#define HVDRUN_NAME_OF(macro) HVDRUN_QUOTE(macro)

namespace hvdrun::gpu {
namespace {

std::string plugin_path(hvdrun_device kind) {
  const bool cuda = kind == HVDRUN_CUDA;
  return runtime::variable(cuda ? "HVDRUN_CUDA_PLUGIN" : "HVDRUN_ROCM_PLUGIN")
      .value_or(device_probe::plugin_folder() +
                (cuda ? "/libhvdrun_cuda.so" : "/libhvdrun_rocm.so"));
}

}  // namespace

bool has_plugin(hvdrun_device kind) { return access(plugin_path(kind).c_str(), R_OK) == 0; }

Driver& load_driver(hvdrun_device kind) {
  const auto refuse = [&](const std::string& why) {
    return runtime::StatusError(
        HVDRUN_UNSUPPORTED,
        sformat(
            "cannot use {} tensors: {}\n  Install hvdrun again with {} on the PATH, or move the "
            "tensor to the CPU.",
            runtime::name_of(kind), why, kind == HVDRUN_CUDA ? "nvcc" : "hipcc"));
  };
  const device_probe::SharedLibrary plugin({plugin_path(kind)});
  if (!plugin) throw refuse(plugin.error());
  auto* entry = plugin.find<Driver*()>(HVDRUN_NAME_OF(HVDRUN_GPU_ENTRY));
  if (entry == nullptr) throw refuse(plugin.name() + " is from another version of hvdrun");
  return *entry();
}

}  // namespace hvdrun::gpu
