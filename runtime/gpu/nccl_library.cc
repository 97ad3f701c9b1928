#include "runtime/gpu/nccl_library.h"

#include "device_probe/library_files.h"
#include "device_probe/shared_library.h"
#include "runtime/settings/settings.h"

namespace hvdrun::gpu::nccl {
namespace {

device_probe::SharedLibrary open_file(device_probe::Vendor vendor) {
  // JAX and TensorFlow install NVIDIA's wheel beside ours, and may not have loaded it yet.
  return device_probe::SharedLibrary(
      device_probe::collectives_files(vendor, {device_probe::plugin_folder() + "/.."}));
}

}  // namespace

Library load(hvdrun_device kind) {
  const device_probe::Vendor vendor = vendor_of(kind);
  const device_probe::SharedLibrary file = open_file(vendor);
  if (!file) throw Error(file.error());
  Library library{.name = device_probe::collectives_name(vendor)};
  file.call("ncclGetVersion", &library.version);
  const std::string fault = device_probe::version_fault(vendor, library.version);
  if (!fault.empty()) throw Error(fault);
  const auto bind = [&]<typename Signature>(Signature*& function, const char* symbol) {
    function = file.require<Signature>(symbol);
  };
  bind(library.get_error_string, "ncclGetErrorString");
  bind(library.get_last_error, "ncclGetLastError");
  bind(library.get_unique_id, "ncclGetUniqueId");
  bind(library.comm_init_rank_config, "ncclCommInitRankConfig");
  bind(library.comm_get_async_error, "ncclCommGetAsyncError");
  bind(library.comm_count, "ncclCommCount");
  bind(library.comm_abort, "ncclCommAbort");
  bind(library.group_start, "ncclGroupStart");
  bind(library.group_end, "ncclGroupEnd");
  bind(library.all_reduce, "ncclAllReduce");
  bind(library.reduce_scatter, "ncclReduceScatter");
  bind(library.all_gather, "ncclAllGather");
  bind(library.broadcast, "ncclBroadcast");
  bind(library.send, "ncclSend");
  bind(library.recv, "ncclRecv");
  return library;
}

int available_version() {
  for (const hvdrun_device kind : {HVDRUN_CUDA, HVDRUN_ROCM}) {
    const device_probe::Vendor vendor = vendor_of(kind);
    device_probe::SharedLibrary file = open_file(vendor);
    int version = 0;
    if (auto* get_version = file.find<int(int*)>("ncclGetVersion")) get_version(&version);
    // A framework that is imported later would get this copy, in place of the one that it needs.
    file.unload();
    if (device_probe::version_fault(vendor, version).empty()) return version;
  }
  return 0;
}

}  // namespace hvdrun::gpu::nccl
