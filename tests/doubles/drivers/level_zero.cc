// A double of Intel's GPU driver, for the probe, which reaches it through the real Level Zero
// loader.

#include <level_zero/ze_ddi.h>

#include <cstdio>
#include <vector>

#include "../settings.h"

using doubles::setting;

namespace {

bool composite() { return doubles::text_setting("ZE_FLAT_DEVICE_HIERARCHY") == "COMPOSITE"; }
int tiles() { return setting("DOUBLE_INTEL_TILES", 1); }
int devices_per_card() { return composite() ? 1 : tiles(); }
int ordinal(ze_device_handle_t device) { return static_cast<int>(intptr_t(device)) - 1; }

std::vector<ze_device_handle_t> visible() {
  const std::string mask = "," + doubles::text_setting("ZE_AFFINITY_MASK") + ",";
  std::vector<ze_device_handle_t> devices;
  for (int index = 0; index < setting("DOUBLE_INTEL_GPUS") * devices_per_card(); ++index) {
    const auto has = [&](const char* end) {
      return mask.find("," + std::to_string(index) + end) != std::string::npos;
    };
    if (mask == ",," || has(",") || has(".")) {
      devices.push_back(reinterpret_cast<ze_device_handle_t>(intptr_t{index} + 1));
    }
  }
  return devices;
}

ze_result_t init(ze_init_flags_t flags) {
  if (flags != ZE_INIT_FLAG_GPU_ONLY || visible().empty()) return ZE_RESULT_ERROR_UNINITIALIZED;
  return static_cast<ze_result_t>(doubles::start_driver("DOUBLE_LEVEL_ZERO_START"));
}

ze_result_t get_drivers(uint32_t* count, ze_driver_handle_t* /*drivers*/) {
  *count = 1;
  return ZE_RESULT_SUCCESS;
}

ze_result_t describe_driver(ze_driver_handle_t /*driver*/, ze_driver_properties_t* result) {
  if (result->stype != ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES) return ZE_RESULT_ERROR_UNKNOWN;
  *result = {.stype = result->stype, .driverVersion = 1U << 24 | 3U << 16 | 27191U};
  return ZE_RESULT_SUCCESS;
}

ze_result_t get_devices(ze_driver_handle_t /*driver*/, uint32_t* count,
                        ze_device_handle_t* devices) {
  const auto all = visible();
  *count = all.size();
  if (devices != nullptr) std::copy(all.begin(), all.end(), devices);
  return ZE_RESULT_SUCCESS;
}

ze_result_t describe_device(ze_device_handle_t device, ze_device_properties_t* result) {
  if (result->stype != ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES) return ZE_RESULT_ERROR_UNKNOWN;
  *result = {.stype = result->stype, .type = ZE_DEVICE_TYPE_GPU, .vendorId = 0x8086};
  if (setting("DOUBLE_INTEL_INTEGRATED") != 0) result->flags = ZE_DEVICE_PROPERTY_FLAG_INTEGRATED;
  result->uuid.id[15] = ordinal(device);
  std::snprintf(result->name, sizeof result->name, "Intel(R) Double");
  return ZE_RESULT_SUCCESS;
}

ze_result_t describe_memory(ze_device_handle_t /*device*/, uint32_t* count,
                            ze_device_memory_properties_t* result) {
  *count = tiles() / devices_per_card();
  for (uint32_t index = 0; result != nullptr && index < *count; ++index) {
    if (result[index].stype != ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES) {
      return ZE_RESULT_ERROR_UNKNOWN;
    }
    result[index] = {.stype = result[index].stype, .totalSize = uint64_t{64} << 30};
  }
  return ZE_RESULT_SUCCESS;
}

ze_result_t describe_pci(ze_device_handle_t device, ze_pci_ext_properties_t* result) {
  if (result->stype != ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES) return ZE_RESULT_ERROR_UNKNOWN;
  *result = {.stype = result->stype,
             .address = {.bus = 0x29U + ordinal(device) / devices_per_card()}};
  return ZE_RESULT_SUCCESS;
}

}  // namespace

ze_result_t zeGetGlobalProcAddrTable(ze_api_version_t /*version*/, ze_global_dditable_t* table) {
  table->pfnInit = init;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetDriverProcAddrTable(ze_api_version_t /*version*/, ze_driver_dditable_t* table) {
  table->pfnGet = get_drivers;
  table->pfnGetProperties = describe_driver;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeGetDeviceProcAddrTable(ze_api_version_t /*version*/, ze_device_dditable_t* table) {
  table->pfnGet = get_devices;
  table->pfnGetProperties = describe_device;
  table->pfnGetMemoryProperties = describe_memory;
  table->pfnPciGetPropertiesExt = describe_pci;
  return ZE_RESULT_SUCCESS;
}

// The loader refuses a driver that lacks any of its other tables. CMake points their names here.
extern "C" ZE_DLLEXPORT ze_result_t empty_table(ze_api_version_t /*version*/, void* /*table*/) {
  return ZE_RESULT_SUCCESS;
}
