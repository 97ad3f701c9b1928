// A profiler that prints the ranges. It knows the way to attach only from NVIDIA's header, and
// fills the whole of every table, as Nsight does.

#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace {

int push(const char* name) {
  std::printf("push %s\n", name);
  return 0;
}

int pop() {
  std::puts("pop");
  return 0;
}

}  // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get) {
  const auto* info = static_cast<const NvtxExportTableVersionInfo*>(get(NVTX_ETID_VERSIONINFO));
  if (info->struct_size != sizeof *info || info->version != NVTX_VERSION) return 0;
  info->SetInjectionNvtxVersion(NVTX_VERSION);
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(get(NVTX_ETID_CALLBACKS));
  if (callbacks->struct_size != sizeof *callbacks) return 0;

  const std::pair<NvtxCallbackModule, unsigned> modules[] = {
      {NVTX_CB_MODULE_CUDA, NVTX_CBID_CUDA_SIZE},
      {NVTX_CB_MODULE_OPENCL, NVTX_CBID_OPENCL_SIZE},
      {NVTX_CB_MODULE_CUDART, NVTX_CBID_CUDART_SIZE},
      {NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_SIZE},
      {NVTX_CB_MODULE_SYNC, NVTX_CBID_SYNC_SIZE},
      {NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_SIZE}};
  NvtxFunctionTable table = nullptr;
  for (const auto& [module, expected_size] : modules) {
    unsigned size = 0;
    if (callbacks->GetModuleFunctionTable(module, &table, &size) == 0) return 0;
    if (size != expected_size || table[0] != nullptr || table[size] != nullptr) return 0;
    for (unsigned id = 1; id < size; ++id) *table[id] = std::abort;
  }
  *table[NVTX_CBID_CORE_RangePushA] = reinterpret_cast<NvtxFunctionPointer>(push);
  *table[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  return 1;
}
