#include <nvml.h>

#include "device_probe/declarations/nvidia.h"
#include "same_abi.h"

namespace hvdrun::device_probe::nvml {

SAME_NUMBER(kNoPermission, NVML_ERROR_NO_PERMISSION);
SAME_NUMBER(kDriverNotLoaded, NVML_ERROR_DRIVER_NOT_LOADED);
SAME_NUMBER(kNameSize, NVML_DEVICE_NAME_V2_BUFFER_SIZE);
SAME_NUMBER(kUuidSize, NVML_DEVICE_UUID_V2_BUFFER_SIZE);
SAME_NUMBER(kVersionSize, NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE);
SAME_FIELD(Memory, total, nvmlMemory_t, total);
SAME_FIELD(PciInfo, bus_id, nvmlPciInfo_t, busId);

SAME_FUNCTION(kInit, nvmlInit_v2);
SAME_FUNCTION(kShutdown, nvmlShutdown);
SAME_FUNCTION(kErrorString, nvmlErrorString);
SAME_FUNCTION(kDriverVersion, nvmlSystemGetDriverVersion);
SAME_FUNCTION(kCount, nvmlDeviceGetCount_v2);
SAME_FUNCTION(kHandle, nvmlDeviceGetHandleByIndex_v2);
SAME_FUNCTION(kName, nvmlDeviceGetName);
SAME_FUNCTION(kUuid, nvmlDeviceGetUUID);
SAME_FUNCTION(kMemory, nvmlDeviceGetMemoryInfo);
SAME_FUNCTION(kPciInfo, nvmlDeviceGetPciInfo_v3);
SAME_FUNCTION(kCapability, nvmlDeviceGetCudaComputeCapability);
SAME_FUNCTION(kMigMode, nvmlDeviceGetMigMode);
SAME_FUNCTION(kMigCount, nvmlDeviceGetMaxMigDeviceCount);
SAME_FUNCTION(kMigHandle, nvmlDeviceGetMigDeviceHandleByIndex);

}  // namespace hvdrun::device_probe::nvml
