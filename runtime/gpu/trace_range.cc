#include "runtime/gpu/trace_range.h"

#include <dlfcn.h>

#include <cstdint>
#include <iterator>

#include "device_probe/shared_library.h"
#include "runtime/gpu/driver/loaded_libraries.h"
#include "runtime/settings/environment.h"

namespace hvdrun::gpu {
namespace {

struct RangeCalls {
  int (*push)(const char*) = nullptr;
  int (*pop)() = nullptr;
};

// NVTX 3 has no library. A profiler names its own library in a variable. Once initialised, that
// library writes its functions into tables that each user of NVTX provides. NVIDIA's header does
// only this, but Debian and Ubuntu ship it only in the CUDA toolkit, which the build does not need.
namespace nvtx {

using Function = void (*)();

constexpr int kCoreModule = 1;
constexpr int kRangePushA = 9;
constexpr int kRangePop = 11;
/// By module. A table's first entry is null, and so is the one after its end.
constexpr unsigned kTableSizes[] = {0, 16, 9, 15, 7, 16, 7};
constexpr int kModules = std::size(kTableSizes);

Function functions[kModules][16];
Function* tables[kModules][17];

int get_table(int module, Function*** table, unsigned* size) {
  if (module <= 0 || module >= kModules) return 0;
  for (unsigned id = 1; id < kTableSizes[module]; ++id) tables[module][id] = &functions[module][id];
  if (table != nullptr) *table = tables[module];
  if (size != nullptr) *size = kTableSizes[module];
  return 1;
}

struct Callbacks {
  size_t size = sizeof(Callbacks);
  decltype(&get_table) get_module_function_table = get_table;
};

struct VersionInfo {
  size_t size = sizeof(VersionInfo);
  uint32_t version = 3;
  uint32_t reserved = 0;
  void (*set_injection_version)(uint32_t) = [](uint32_t) {};
};

const void* get_export_table(uint32_t id) {
  static const Callbacks callbacks;
  static const VersionInfo version_info;
  if (id == 1) return &callbacks;
  return id == 3 ? &version_info : nullptr;
}

RangeCalls connect() {
  using Start = int(decltype(&get_export_table));
  const auto file = runtime::variable("NVTX_INJECTION64_PATH");
  Start* start =
      file ? device_probe::SharedLibrary({*file}).find<Start>("InitializeInjectionNvtx2")
           : reinterpret_cast<Start*>(dlsym(RTLD_DEFAULT, "InitializeInjectionNvtx2Preinject"));
  if (start == nullptr || start(get_export_table) == 0) return {};
  return {reinterpret_cast<int (*)(const char*)>(functions[kCoreModule][kRangePushA]),
          reinterpret_cast<int (*)()>(functions[kCoreModule][kRangePop])};
}

}  // namespace nvtx

RangeCalls connect_roctx() {
  // rocprofv3 listens to the first, and the earlier profilers to the second.
  for (const char* stem : {"librocprofiler-sdk-roctx", "libroctx64"}) {
    const auto files = loaded_libraries(stem);
    if (files.empty()) continue;
    const device_probe::SharedLibrary roctx({files.front()});
    return {roctx.find<int(const char*)>("roctxRangePushA"), roctx.find<int()>("roctxRangePop")};
  }
  return {};
}

const RangeCalls& calls_for(hvdrun_device kind) {
  static const bool disabled =
      runtime::switch_variable("HOROVOD_DISABLE_NVTX_RANGES").value_or(false);
  static constexpr RangeCalls kNone;
  if (disabled) return kNone;
  if (kind == HVDRUN_CUDA) {
    static const RangeCalls nvtx_calls = nvtx::connect();
    return nvtx_calls;
  }
  static const RangeCalls roctx_calls = connect_roctx();
  return roctx_calls;
}

}  // namespace

bool TraceRange::wanted(hvdrun_device kind) {
  return kind != HVDRUN_CPU && calls_for(kind).push != nullptr && calls_for(kind).pop != nullptr;
}

TraceRange::TraceRange(hvdrun_device kind, const std::string& name) {
  if (!wanted(kind)) return;
  calls_for(kind).push(name.c_str());
  pop_ = calls_for(kind).pop;
}

TraceRange::~TraceRange() {
  if (pop_ != nullptr) pop_();
}

}  // namespace hvdrun::gpu
