#include <cuda.h>

#include "device_probe/declarations/nvidia.h"
#include "same_abi.h"

namespace hvdrun::device_probe::cuda {

SAME_NUMBER(kStubLibrary, CUDA_ERROR_STUB_LIBRARY);
SAME_NUMBER(kNoDevice, CUDA_ERROR_NO_DEVICE);
SAME_NUMBER(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME_NUMBER(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);

SAME_FUNCTION(kInit, cuInit);
SAME_FUNCTION(kErrorString, cuGetErrorString);
SAME_FUNCTION(kDriverVersion, cuDriverGetVersion);
SAME_FUNCTION(kCount, cuDeviceGetCount);
SAME_FUNCTION(kDevice, cuDeviceGet);
SAME_FUNCTION(kName, cuDeviceGetName);
SAME_FUNCTION(kMemory, cuDeviceTotalMem_v2);
SAME_FUNCTION(kPciBusId, cuDeviceGetPCIBusId);
SAME_FUNCTION(kAttribute, cuDeviceGetAttribute);
SAME_FUNCTION(kUuid, cuDeviceGetUuid_v2);
SAME_FUNCTION(kCardUuid, cuDeviceGetUuid);

}  // namespace hvdrun::device_probe::cuda
