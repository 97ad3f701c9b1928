#pragma once

#include <cstddef>
#include <cstdint>

#include "device_probe/declarations/function.h"

namespace hvdrun::device_probe::nvml {

inline constexpr int kNoPermission = 4;
inline constexpr int kDriverNotLoaded = 9;
inline constexpr unsigned kNameSize = 96;
inline constexpr unsigned kUuidSize = 96;
inline constexpr unsigned kVersionSize = 80;

struct Memory {
  uint64_t total, free, used;
};

struct PciInfo {
  char legacy_bus_id[16];
  unsigned numbers[5];
  char bus_id[32];
};

inline constexpr Function<int()> kInit{"nvmlInit_v2"};
inline constexpr Function<int()> kShutdown{"nvmlShutdown"};
inline constexpr Function<const char*(int)> kErrorString{"nvmlErrorString"};
inline constexpr Function<int(char*, unsigned)> kDriverVersion{"nvmlSystemGetDriverVersion"};
inline constexpr Function<int(unsigned*)> kCount{"nvmlDeviceGetCount_v2"};
inline constexpr Function<int(unsigned, void**)> kHandle{"nvmlDeviceGetHandleByIndex_v2"};
inline constexpr Function<int(void*, char*, unsigned)> kName{"nvmlDeviceGetName"};
inline constexpr Function<int(void*, char*, unsigned)> kUuid{"nvmlDeviceGetUUID"};
inline constexpr Function<int(void*, Memory*)> kMemory{"nvmlDeviceGetMemoryInfo"};
inline constexpr Function<int(void*, PciInfo*)> kPciInfo{"nvmlDeviceGetPciInfo_v3"};
inline constexpr Function<int(void*, int*, int*)> kCapability{"nvmlDeviceGetCudaComputeCapability"};
inline constexpr Function<int(void*, unsigned*, unsigned*)> kMigMode{"nvmlDeviceGetMigMode"};
inline constexpr Function<int(void*, unsigned*)> kMigCount{"nvmlDeviceGetMaxMigDeviceCount"};
inline constexpr Function<int(void*, unsigned, void**)> kMigHandle{
    "nvmlDeviceGetMigDeviceHandleByIndex"};

}  // namespace hvdrun::device_probe::nvml

namespace hvdrun::device_probe::cuda {

inline constexpr int kStubLibrary = 34;
inline constexpr int kNoDevice = 100;
inline constexpr int kCapabilityMajor = 75;
inline constexpr int kCapabilityMinor = 76;

using Uuid = uint8_t[16];

inline constexpr Function<int(unsigned)> kInit{"cuInit"};
inline constexpr Function<int(int, const char**)> kErrorString{"cuGetErrorString"};
inline constexpr Function<int(int*)> kDriverVersion{"cuDriverGetVersion"};
inline constexpr Function<int(int*)> kCount{"cuDeviceGetCount"};
inline constexpr Function<int(int*, int)> kDevice{"cuDeviceGet"};
inline constexpr Function<int(char*, int, int)> kName{"cuDeviceGetName"};
inline constexpr Function<int(size_t*, int)> kMemory{"cuDeviceTotalMem_v2"};
inline constexpr Function<int(char*, int, int)> kPciBusId{"cuDeviceGetPCIBusId"};
inline constexpr Function<int(int*, int, int)> kAttribute{"cuDeviceGetAttribute"};
inline constexpr Function<int(Uuid*, int)> kUuid{"cuDeviceGetUuid_v2"};
/// For drivers before CUDA 11.4.
inline constexpr Function<int(Uuid*, int)> kCardUuid{"cuDeviceGetUuid"};

}  // namespace hvdrun::device_probe::cuda

namespace hvdrun::device_probe::nvrtc {

inline constexpr Function<int(int*, int*)> kVersion{"nvrtcVersion"};
inline constexpr Function<int(int*)> kArchitectureCount{"nvrtcGetNumSupportedArchs"};
inline constexpr Function<int(int*)> kArchitectures{"nvrtcGetSupportedArchs"};

}  // namespace hvdrun::device_probe::nvrtc
