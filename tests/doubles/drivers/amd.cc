// A double of ROCm SMI, AMD SMI and hipRTC, for the probe. GPU n is on PCI bus 0xc0 + n, and both
// SMIs list the last one first, unlike KFD.

#include <cstdint>
#include <cstdio>

#include "../settings.h"

namespace {

uint32_t count() { return doubles::setting("DOUBLE_AMD_GPUS"); }
uint64_t location(uint64_t index) { return (0xc0 + count() - 1 - index) << 8; }

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int rsmi_init(uint64_t /*flags*/) { return doubles::start_driver("DOUBLE_ROCM_SMI_START"); }
int rsmi_shut_down() { return 0; }
int rsmi_num_monitor_devices(uint32_t* result) {
  *result = count();
  return 0;
}
int rsmi_dev_pci_id_get(uint32_t index, uint64_t* id) {
  *id = location(index);
  return 0;
}
int rsmi_dev_name_get(uint32_t index, char* name, size_t size) {
  std::snprintf(name, size, "Instinct %u by ROCm SMI", count() - 1 - index);
  return 0;
}
int rsmi_dev_unique_id_get(uint32_t /*index*/, uint64_t* /*id*/) { return 2; }
int rsmi_dev_memory_total_get(uint32_t /*index*/, int /*kind*/, uint64_t* bytes) {
  *bytes = uint64_t{64} << 30;
  return 0;
}

int amdsmi_init(uint64_t /*flags*/) { return doubles::start_driver("DOUBLE_AMD_SMI_START"); }
int amdsmi_shut_down() { return 0; }
int amdsmi_get_socket_handles(uint32_t* size, uintptr_t* sockets) {
  *size = count();
  for (uint32_t index = 0; sockets != nullptr && index < *size; ++index) sockets[index] = index;
  return 0;
}
int amdsmi_get_processor_handles(uintptr_t socket, uint32_t* size, uintptr_t* devices) {
  *size = 1;
  if (devices != nullptr) *devices = socket;
  return 0;
}
int amdsmi_get_gpu_device_bdf(uintptr_t device, uint64_t* bdf) {
  *bdf = location(device);
  return 0;
}
int amdsmi_get_gpu_asic_info(uintptr_t device, char* info) {
  std::snprintf(info, 256, "Instinct %u by AMD SMI", count() - 1 - static_cast<uint32_t>(device));
  return 0;
}

int hiprtcCreateProgram(void** /*program*/, ...) { return 0; }
int hiprtcCompileProgram(void* /*program*/, int count, const char** options) {
  return count == 1 && std::string(options[0]) == "--offload-arch=gfx90a" ? 0 : 6;
}
}
#pragma GCC visibility pop
