// A rank compiles hvdrun's kernels with the first NVRTC or hipRTC that serves its GPU.

#include <algorithm>
#include <set>

#include "base/format.h"
#include "base/text.h"
#include "device_probe/declarations/amd.h"
#include "device_probe/declarations/nvidia.h"
#include "device_probe/library_files.h"
#include "device_probe/nvrtc_target.h"
#include "device_probe/shared_library.h"
#include "device_probe/vendor_probes.h"

namespace hvdrun::device_probe {
namespace {

/// Throws Error if NVRTC cannot compile for `architecture` and the installed driver.
void try_nvrtc(const SharedLibrary& compiler, const std::string& architecture) {
  const SharedLibrary driver({"libcuda.so.1"});
  if (!driver) throw Error(driver.error());
  if (architecture.empty()) return;
  int driver_version = 0;
  int major = 0;
  int minor = 0;
  int count = 0;
  driver.call(cuda::kDriverVersion, &driver_version);
  compiler.call(nvrtc::kVersion, &major, &minor);
  compiler.call(nvrtc::kArchitectureCount, &count);
  std::vector<int> known(count);
  compiler.call(nvrtc::kArchitectures, known.data());
  const int wanted = std::stoi(architecture.substr(architecture.find('_') + 1));
  choose_nvrtc_target(1000 * major + 10 * minor, known, wanted, driver_version);
}

/// hipRTC has no list of architectures, so this compiles an empty kernel. Throws Error.
void try_hiprtc(const SharedLibrary& compiler, const std::string& architecture) {
  if (architecture.empty()) return;
  constexpr char kSource[] = "extern \"C\" __global__ void empty() {}";
  const std::string target = "--offload-arch=" + architecture;
  const char* option = target.c_str();
  void* program = nullptr;
  if (compiler.call(hiprtc::kCreate, &program, kSource, "probe.hip", 0, nullptr, nullptr) != 0 ||
      compiler.call(hiprtc::kCompile, program, 1, &option) != 0) {
    throw Error(sformat("{} does not compile for {}", compiler.name(), architecture));
  }
}

std::string fault_of_all(Vendor vendor, const std::vector<std::string>& files,
                         const std::string& architecture) {
  std::vector<std::string> faults;
  for (const std::string& file : files) {
    const SharedLibrary compiler({file});
    if (!compiler && !compiler.broken()) continue;
    try {
      if (!compiler) throw Error(compiler.error());
      (vendor == Vendor::kNvidia ? try_nvrtc : try_hiprtc)(compiler, architecture);
      return "";
    } catch (const Error& error) {
      if (std::ranges::find(faults, error.what()) == faults.end())
        faults.emplace_back(error.what());
    }
  }
  return faults.empty() ? files.front() + " was not found" : join(faults, "; ");
}

}  // namespace

std::vector<KernelFault> probe_compiler(Vendor vendor, const std::vector<Accelerator>& gpus,
                                        const std::vector<std::string>& packages) {
  std::set<std::string> architectures;
  for (const Accelerator& gpu : gpus) architectures.insert(gpu.architecture);
  std::vector<KernelFault> faults;
  for (const std::string& architecture : architectures) {
    std::string reason = fault_of_all(vendor, compiler_files(vendor, packages), architecture);
    if (!reason.empty()) faults.push_back({vendor, architecture, std::move(reason)});
  }
  return faults;
}

}  // namespace hvdrun::device_probe
