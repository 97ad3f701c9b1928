#pragma once

// Finds NVRTC or hipRTC, and compiles the kernels with it.

#include <filesystem>
#include <string>
#include <vector>

#include "device_probe/shared_library.h"

namespace hvdrun::gpu {

/// kernels.h and the headers that it includes.
extern const char* const kKernelSource;

/// The files that may be a compiler, best first. They need not exist.
std::vector<std::string> nvrtc_files();
std::vector<std::string> hiprtc_files(const std::filesystem::path& runtime, int rocm_major);

/// A cubin if this NVRTC knows the architecture, and else PTX, which the driver compiles further.
/// `architecture` is such as 90, and `driver_version` such as 12040. Throws Error.
std::string compile_for_cuda(const device_probe::SharedLibrary& nvrtc, int architecture,
                             int driver_version);

/// A code object. `architecture` is such as "gfx942:sramecc+:xnack-". Throws Error.
std::string compile_for_hip(const device_probe::SharedLibrary& hiprtc,
                            const std::string& architecture);

}  // namespace hvdrun::gpu
