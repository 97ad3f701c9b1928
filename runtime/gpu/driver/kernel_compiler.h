#pragma once

// Finds NVRTC or hipRTC, and compiles the kernels with it.

#include <filesystem>
#include <string>
#include <vector>

#include "device_probe/shared_library.h"

namespace hvdrun::gpu {

/// The text of kernels.h and of the headers that it includes.
extern const char* const kKernelSource;

/// The library files to try for NVRTC and for hipRTC, best first. They need not exist.
std::vector<std::string> nvrtc_files();
std::vector<std::string> hiprtc_files(const std::filesystem::path& runtime, int rocm_major);

/// Returns a cubin if this NVRTC supports the architecture, or else PTX, which the driver compiles
/// further. `architecture` is a number such as 90, and `driver_version` a number such as 12040.
/// Throws Error.
std::string compile_for_cuda(const device_probe::SharedLibrary& nvrtc, int architecture,
                             int driver_version);

/// Returns a code object. `architecture` is a name such as "gfx942:sramecc+:xnack-". Throws Error.
std::string compile_for_hip(const device_probe::SharedLibrary& hiprtc,
                            const std::string& architecture);

}  // namespace hvdrun::gpu
