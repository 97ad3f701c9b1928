#include "device_probe/library_files.h"

#include <unistd.h>

#include "base/paths.h"
#include "device_probe/shared_library.h"
#include "device_probe/vendor_probes.h"

namespace hvdrun::device_probe {
namespace {

using Names = std::vector<std::string>;

/// A conda environment keeps its libraries two folders above its packages.
constexpr char kCondaMark[] = "/../../../conda-meta";

void append(Names& to, const Names& more) { to.insert(to.end(), more.begin(), more.end()); }

/// The files that match `in_wheels` in a folder of `packages`, or `in_conda` in its environment.
Names installed(const Names& packages, const Names& in_wheels, const std::string& in_conda) {
  Names files;
  for (const std::string& folder : packages) {
    std::string literal;
    for (const char letter : folder) literal += {'\\', letter};
    for (const std::string& pattern : in_wheels)
      append(files, expand_glob(literal + "/" + pattern));
    if (::access((folder + kCondaMark).c_str(), F_OK) == 0) {
      append(files, expand_glob(literal + "/../../" + in_conda));
    }
  }
  return files;
}

Names nvrtc_files(const Names& packages) {
  Names files = installed(
      packages, {"nvidia/cu[0-9]*/lib/libnvrtc.so.*", "nvidia/cuda_nvrtc/lib/libnvrtc.so.*"},
      "libnvrtc.so.*");
  Names folders = {""};
  for (const char* name : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const auto root = variable(name)) folders.push_back(*root + "/lib64/");
  }
  folders.emplace_back("/usr/local/cuda/lib64/");
  for (const std::string& folder : folders) {
    for (const char* version : {"13", "12", "11.2"}) {
      files.push_back(folder + "libnvrtc.so." + version);
    }
  }
  return files;
}

Names hiprtc_files(const Names& packages) {
  Names files = installed(packages, {"torch/lib/libhiprtc.so*", "_rocm_sdk_core/lib/libhiprtc.so*"},
                          "libhiprtc.so.*");
  append(files, rocm_library_names("libhiprtc.so", {7, 6, 5}));
  // Early releases of ROCm 5 have the compiler inside HIP's own library.
  append(files, rocm_library_names("libamdhip64.so", {5}));
  return files;
}

}  // namespace

Names chosen_or(const char* name, Names usual) {
  const std::string chosen = variable(name).value_or("");
  return chosen.empty() ? std::move(usual) : Names{chosen};
}

Names collectives_files(Vendor vendor, const Names& packages) {
  if (vendor == Vendor::kNvidia) {
    Names files = installed(packages, {"nvidia/nccl/lib/libnccl.so.2"}, "libnccl.so.2");
    files.emplace_back("libnccl.so.2");
    return chosen_or("HVDRUN_NCCL_LIBRARY", files);
  }
  Names files = installed(
      packages, {"torch/lib/librccl.so*", "_rocm_sdk_libraries*/lib/librccl.so.1"}, "librccl.so.1");
  append(files, rocm_library_names("librccl.so", {1}));
  return chosen_or("HVDRUN_RCCL_LIBRARY", files);
}

Names compiler_files(Vendor vendor, const Names& packages) {
  return vendor == Vendor::kNvidia ? chosen_or("HVDRUN_NVRTC_LIBRARY", nvrtc_files(packages))
                                   : chosen_or("HVDRUN_HIPRTC_LIBRARY", hiprtc_files(packages));
}

}  // namespace hvdrun::device_probe
