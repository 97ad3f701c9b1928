#include <rocm_smi/rocm_smi.h>

#include "device_probe/declarations/amd.h"
#include "same_abi.h"

namespace hvdrun::device_probe::rocm_smi {

SAME_NUMBER(kVideoMemory, RSMI_MEM_TYPE_VRAM);

SAME_FUNCTION(kInit, rsmi_init);
SAME_FUNCTION(kShutDown, rsmi_shut_down);
SAME_FUNCTION(kCount, rsmi_num_monitor_devices);
SAME_FUNCTION(kPciId, rsmi_dev_pci_id_get);
SAME_FUNCTION(kName, rsmi_dev_name_get);
SAME_FUNCTION(kUniqueId, rsmi_dev_unique_id_get);
SAME_FUNCTION(kMemory, rsmi_dev_memory_total_get);

}  // namespace hvdrun::device_probe::rocm_smi
