#include <level_zero/ze_api.h>

#include "device_probe/declarations/intel.h"
#include "same_abi.h"

namespace hvdrun::device_probe::level_zero {

SAME_NUMBER(kUninitialized, ZE_RESULT_ERROR_UNINITIALIZED);
SAME_NUMBER(kGpusOnly, ZE_INIT_FLAG_GPU_ONLY);
SAME_NUMBER(kGpuType, ZE_DEVICE_TYPE_GPU);
SAME_NUMBER(kIntegratedFlag, ZE_DEVICE_PROPERTY_FLAG_INTEGRATED);
SAME_NUMBER(DeviceProperties{}.structure_type, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
SAME_NUMBER(MemoryProperties{}.structure_type, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
SAME_NUMBER(PciProperties{}.structure_type, ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES);
SAME_NUMBER(DriverProperties{}.structure_type, ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES);

SAME_FIELD(DeviceProperties, type, ze_device_properties_t, type);
SAME_FIELD(DeviceProperties, vendor_id, ze_device_properties_t, vendorId);
SAME_FIELD(DeviceProperties, flags, ze_device_properties_t, flags);
SAME_FIELD(DeviceProperties, uuid, ze_device_properties_t, uuid);
SAME_FIELD(DeviceProperties, name, ze_device_properties_t, name);
SAME_FIELD(MemoryProperties, total_size, ze_device_memory_properties_t, totalSize);
SAME_FIELD(PciProperties, domain, ze_pci_ext_properties_t, address.domain);
SAME_FIELD(PciProperties, bus, ze_pci_ext_properties_t, address.bus);
SAME_FIELD(PciProperties, device, ze_pci_ext_properties_t, address.device);
SAME_FIELD(PciProperties, function, ze_pci_ext_properties_t, address.function);
SAME_FIELD(DriverProperties, version, ze_driver_properties_t, driverVersion);

SAME_FUNCTION(kInit, zeInit);
SAME_FUNCTION(kDrivers, zeDriverGet);
SAME_FUNCTION(kDriverProperties, zeDriverGetProperties);
SAME_FUNCTION(kDevices, zeDeviceGet);
SAME_FUNCTION(kDeviceProperties, zeDeviceGetProperties);
SAME_FUNCTION(kMemories, zeDeviceGetMemoryProperties);
SAME_FUNCTION(kPciProperties, zeDevicePciGetPropertiesExt);

}  // namespace hvdrun::device_probe::level_zero
