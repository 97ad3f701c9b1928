#include "runtime/gpu/driver/kernel_compiler.h"

#include <algorithm>
#include <iterator>

#include "base/format.h"
#include "device_probe/library_files.h"
#include "device_probe/nvrtc_target.h"
#include "runtime/gpu/driver/loaded_libraries.h"
#include "runtime/gpu/driver/vendor_calls.h"
#include "runtime/settings/environment.h"

namespace hvdrun::gpu {
namespace {

using device_probe::SharedLibrary;
using std::filesystem::path;

struct CompilerCalls {
  const SharedLibrary& library;
  bool cuda;
  HVDRUN_COMPILER_CALLS(HVDRUN_BIND_EITHER)
};

struct NvrtcCalls {
  const SharedLibrary& library;
  HVDRUN_NVRTC_CALLS(HVDRUN_BIND)
};

void require(int status, const char* doing) {
  if (status != 0) throw Error(sformat("error {} while {}", status, doing));
}

/// One compilation of the kernels.
class Program {
 public:
  explicit Program(const CompilerCalls& calls) : calls_(calls) {
    require(calls_.create(&handle_, kKernelSource, "hvdrun_kernels.cu", 0, nullptr, nullptr),
            "reading the source");
  }
  ~Program() { calls_.destroy(&handle_); }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  void compile(const std::string& target_option) {
    const char* options[] = {"-std=c++17", target_option.c_str()};
    const int status = calls_.compile(handle_, 2, options);
    if (status == 0) return;
    const std::string log = read(calls_.log_size, calls_.log);
    const size_t first_error = log.find("error");
    const size_t begin = first_error == std::string::npos ? 0 : log.rfind('\n', first_error) + 1;
    const size_t end = log.find_first_of(std::string_view("\n\0", 2), begin);
    throw Error(sformat("error {} while compiling: {}", status, log.substr(begin, end - begin)));
  }

  std::string read(int (*get_size)(void*, size_t*), int (*get)(void*, char*)) {
    size_t size = 0;
    require(get_size(handle_, &size), "reading the output");
    std::string output(size, '\0');
    if (size > 0) require(get(handle_, output.data()), "reading the output");
    return output;
  }

 private:
  const CompilerCalls& calls_;
  void* handle_ = nullptr;
};

}  // namespace

std::vector<std::string> nvrtc_files() {
  if (const auto chosen = runtime::variable("HVDRUN_NVRTC_LIBRARY")) return {*chosen};
  const std::vector<path> loaded = loaded_libraries("libnvrtc");
  std::vector<std::string> files(loaded.begin(), loaded.end());
  // NVIDIA's wheels of CUDA 13 share one folder, and the earlier ones have a folder each.
  for (const path& cudart : loaded_libraries("libcudart")) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"}) {
      files.push_back(cudart.parent_path() / name);
      files.push_back(cudart.parent_path() / "../../cuda_nvrtc/lib" / name);
    }
  }
  std::ranges::move(device_probe::compiler_files(device_probe::Vendor::kNvidia,
                                                 {device_probe::plugin_folder() + "/.."}),
                    std::back_inserter(files));
  return files;
}

std::vector<std::string> hiprtc_files(const path& runtime, int rocm_major) {
  if (const auto chosen = runtime::variable("HVDRUN_HIPRTC_LIBRARY")) return {*chosen};
  std::vector<std::string> files = {runtime.parent_path() / sformat("libhiprtc.so.{}", rocm_major),
                                    runtime.parent_path() / "libhiprtc.so"};
  for (const path& file : loaded_libraries("libhiprtc")) files.push_back(file);
  // ROCm 5 has the compiler's functions in its runtime.
  files.push_back(runtime);
  for (const std::string& name : device_probe::rocm_library_names("libhiprtc.so", {rocm_major})) {
    files.push_back(name);
  }
  return files;
}

std::string compile_for_cuda(const SharedLibrary& nvrtc, int architecture, int driver_version) {
  const NvrtcCalls own{nvrtc};
  int major = 0;
  int minor = 0;
  int count = 0;
  require(own.nvrtcVersion(&major, &minor), "reading its version");
  require(own.nvrtcGetNumSupportedArchs(&count), "listing its architectures");
  std::vector<int> known(count);
  require(own.nvrtcGetSupportedArchs(known.data()), "listing its architectures");

  const device_probe::NvrtcTarget target = device_probe::choose_nvrtc_target(
      major * 1000 + minor * 10, known, architecture, driver_version);

  // NVRTC opens this file by its bare name, and some wheels do not tell the loader where it is.
  const SharedLibrary builtins(
      {path(nvrtc.name()).parent_path() / sformat("libnvrtc-builtins.so.{}.{}", major, minor)});
  const CompilerCalls calls{nvrtc, true};
  Program program(calls);
  if (target.native) {
    program.compile(sformat("--gpu-architecture=sm_{}", architecture));
    return program.read(calls.binary_size, calls.binary);
  }
  program.compile(sformat("--gpu-architecture=compute_{}", target.architecture));
  return program.read(own.nvrtcGetPTXSize, own.nvrtcGetPTX);
}

std::string compile_for_hip(const SharedLibrary& hiprtc, const std::string& architecture) {
  const CompilerCalls calls{hiprtc, false};
  Program program(calls);
  // Without this option hipRTC opens "libamdhip64.so" to ask, which may be a second runtime.
  program.compile("--offload-arch=" + architecture);
  return program.read(calls.binary_size, calls.binary);
}

}  // namespace hvdrun::gpu
