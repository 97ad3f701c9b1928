#pragma once

#include <cstddef>
#include <cstdint>

#include "device_probe/declarations/function.h"

namespace hvdrun::device_probe::rocm_smi {

inline constexpr int kVideoMemory = 0;

inline constexpr Function<int(uint64_t)> kInit{"rsmi_init"};
inline constexpr Function<int()> kShutDown{"rsmi_shut_down"};
inline constexpr Function<int(uint32_t*)> kCount{"rsmi_num_monitor_devices"};
inline constexpr Function<int(uint32_t, uint64_t*)> kPciId{"rsmi_dev_pci_id_get"};
inline constexpr Function<int(uint32_t, char*, size_t)> kName{"rsmi_dev_name_get"};
inline constexpr Function<int(uint32_t, uint64_t*)> kUniqueId{"rsmi_dev_unique_id_get"};
inline constexpr Function<int(uint32_t, int, uint64_t*)> kMemory{"rsmi_dev_memory_total_get"};

}  // namespace hvdrun::device_probe::rocm_smi

namespace hvdrun::device_probe::amd_smi {

inline constexpr uint64_t kGpusOnly = 2;
inline constexpr int kVideoMemory = 0;

/// A PCI address has its domain above the 16 bits of bus, device and function.
inline constexpr int kDomainShift = 16;

/// amdsmi_asic_info_t grows between releases, but has always begun with the market name.
struct alignas(8) AsicInfo {
  char name_and_rest[8192];
};

inline constexpr Function<int(uint64_t)> kInit{"amdsmi_init"};
inline constexpr Function<int()> kShutDown{"amdsmi_shut_down"};
inline constexpr Function<int(uint32_t*, void**)> kSockets{"amdsmi_get_socket_handles"};
inline constexpr Function<int(void*, uint32_t*, void**)> kDevices{"amdsmi_get_processor_handles"};
inline constexpr Function<int(void*, uint64_t*)> kPciAddress{"amdsmi_get_gpu_device_bdf"};
/// Takes an AsicInfo.
inline constexpr Function<int(void*, void*)> kAsicInfo{"amdsmi_get_gpu_asic_info"};
inline constexpr Function<int(void*, int, uint64_t*)> kMemory{"amdsmi_get_gpu_memory_total"};

}  // namespace hvdrun::device_probe::amd_smi

namespace hvdrun::device_probe::hiprtc {

inline constexpr Function<int(void**, const char*, const char*, int, const char**, const char**)>
    kCreate{"hiprtcCreateProgram"};
inline constexpr Function<int(void*, int, const char**)> kCompile{"hiprtcCompileProgram"};

}  // namespace hvdrun::device_probe::hiprtc
