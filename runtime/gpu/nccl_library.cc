#include "runtime/gpu/nccl_library.h"

#include "base/format.h"
#include "device_probe/shared_library.h"
#include "runtime/settings/settings.h"

namespace hvdrun::gpu::nccl {
namespace {

std::vector<std::string> file_names(hvdrun_device kind) {
  const bool cuda = kind == HVDRUN_CUDA;
  if (const auto chosen = runtime::variable(cuda ? "HVDRUN_NCCL_LIBRARY" : "HVDRUN_RCCL_LIBRARY")) {
    return {*chosen};
  }
  if (!cuda) return device_probe::rocm_library_names("librccl.so", {1});
  // JAX and TensorFlow install NVIDIA's wheel beside ours, but load it only when they need it.
  return {"libnccl.so.2", device_probe::plugin_folder() + "/../nvidia/nccl/lib/libnccl.so.2"};
}

}  // namespace

Library load(hvdrun_device kind) {
  const device_probe::SharedLibrary file(file_names(kind));
  if (!file) throw Error(file.error());
  Library library{.name = kind == HVDRUN_CUDA ? "NCCL" : "RCCL"};
  file.call("ncclGetVersion", &library.version);
  if (library.version < kOldestVersion) {
    throw Error(sformat("{} {} is older than {}", library.name, version_text(library.version),
                        version_text(kOldestVersion)));
  }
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
    try {
      return load(kind).version;
    } catch (const Error&) {
      continue;
    }
  }
  return 0;
}

std::string version_text(int version) {
  const int major_unit = version < 10000 ? 1000 : 10000;
  return sformat("{}.{}.{}", version / major_unit, version % major_unit / 100, version % 100);
}

}  // namespace hvdrun::gpu::nccl
