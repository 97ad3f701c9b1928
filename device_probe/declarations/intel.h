#pragma once

#include <cstdint>

#include "device_probe/declarations/function.h"

namespace hvdrun::device_probe::level_zero {

inline constexpr int kUninitialized = 0x78000001;
inline constexpr uint32_t kGpusOnly = 1;
inline constexpr uint32_t kGpuType = 1;
inline constexpr uint32_t kIntegratedFlag = 1;

// The layouts of ze_device_properties_t and related structs, which the specification keeps fixed.
struct DeviceProperties {
  uint32_t structure_type = 0x3;
  void* next = nullptr;
  uint32_t type, vendor_id, device_id, flags, subdevice_id, core_clock_rate;
  uint64_t max_allocation;
  uint32_t topology[7];
  uint64_t timer_resolution;
  uint32_t timestamp_bits[2];
  uint8_t uuid[16];
  char name[256];
};

struct MemoryProperties {
  uint32_t structure_type = 0x7;
  void* next = nullptr;
  uint32_t flags, max_clock_rate, max_bus_width;
  uint64_t total_size;
  char name[256];
};

struct PciProperties {
  uint32_t structure_type = 0x10008;
  void* next = nullptr;
  uint32_t domain, bus, device, function;
  int32_t generation, width;
  int64_t max_bandwidth;
};

struct DriverProperties {
  uint32_t structure_type = 0x1;
  void* next = nullptr;
  uint8_t uuid[16];
  uint32_t version;
};

inline constexpr Function<int(uint32_t)> kInit{"zeInit"};
inline constexpr Function<int(uint32_t*, void**)> kDrivers{"zeDriverGet"};
inline constexpr Function<int(void*, DriverProperties*)> kDriverProperties{"zeDriverGetProperties"};
inline constexpr Function<int(void*, uint32_t*, void**)> kDevices{"zeDeviceGet"};
inline constexpr Function<int(void*, DeviceProperties*)> kDeviceProperties{"zeDeviceGetProperties"};
inline constexpr Function<int(void*, uint32_t*, MemoryProperties*)> kMemories{
    "zeDeviceGetMemoryProperties"};
inline constexpr Function<int(void*, PciProperties*)> kPciProperties{"zeDevicePciGetPropertiesExt"};

}  // namespace hvdrun::device_probe::level_zero
