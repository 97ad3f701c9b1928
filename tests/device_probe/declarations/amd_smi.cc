// test_declarations.py writes this header from AMD's ctypes declarations.
#include <amdsmi_from_ctypes.h>

#include "device_probe/declarations/amd.h"
#include "same_abi.h"

namespace hvdrun::device_probe::amd_smi {

SAME_NUMBER(kGpusOnly, AMDSMI_INIT_AMD_GPUS);
SAME_NUMBER(kVideoMemory, AMDSMI_MEM_TYPE_VRAM);
SAME_NUMBER(MARKET_NAME_OFFSET, 0);
static_assert(sizeof(AsicInfo) >= ASIC_INFO_SIZE);
// The address 1234:c1:02.3, with its bus, device and function as PCI packs them.
SAME_NUMBER(SAMPLE_ADDRESS, 0x1234LL << kDomainShift | 0xc1 << 8 | 2 << 3 | 3);

SAME_FUNCTION(kInit, amdsmi_init);
SAME_FUNCTION(kShutDown, amdsmi_shut_down);
SAME_FUNCTION(kSockets, amdsmi_get_socket_handles);
SAME_FUNCTION(kDevices, amdsmi_get_processor_handles);
SAME_FUNCTION(kPciAddress, amdsmi_get_gpu_device_bdf);
SAME_FUNCTION(kAsicInfo, amdsmi_get_gpu_asic_info);
SAME_FUNCTION(kMemory, amdsmi_get_gpu_memory_total);

}  // namespace hvdrun::device_probe::amd_smi
