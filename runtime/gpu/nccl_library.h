#pragma once

#include <climits>
#include <cstddef>
#include <string>

#include "device_probe/gpu_route.h"
#include "hvdrun/hvdrun.h"
#include "runtime/gpu/driver/driver.h"

/// The part of NCCL's API that hvdrun uses, which is the same in RCCL. It is declared here so that
/// the build needs neither library; a test checks it against nccl.h.
namespace hvdrun::gpu::nccl {

using Comm = struct OpaqueComm*;
enum Result : int { kSuccess = 0, kInProgress = 7 };
enum Type : int {
  kInt8,
  kUint8,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat16,
  kFloat32,
  kFloat64,
  kBfloat16
};
enum Op : int { kSum, kProduct, kMax, kMin };

struct UniqueId {
  char bytes[128];
};

/// ncclConfig_t as of NCCL 2.14. Later versions use defaults for the fields that they added.
struct Config {
  size_t size = sizeof(Config);
  unsigned magic = 0xcafebeef;
  unsigned version = device_probe::kOldestCollectives;
  int blocking = 0;
  /// This is padding in 2.14 and an option in later versions, where INT_MIN means "not set".
  int cluster_size = INT_MIN;
};

struct Library {
  const char* name;
  int version;

  const char* (*get_error_string)(Result);
  const char* (*get_last_error)(Comm);
  Result (*get_unique_id)(UniqueId*);
  Result (*comm_init_rank_config)(Comm*, int size, UniqueId, int rank, Config*);
  Result (*comm_get_async_error)(Comm, Result*);
  Result (*comm_count)(Comm, int*);
  Result (*comm_abort)(Comm);
  Result (*group_start)();
  Result (*group_end)();
  Result (*all_reduce)(const void*, void*, size_t count, Type, Op, Comm, StreamHandle);
  Result (*reduce_scatter)(const void*, void*, size_t count, Type, Op, Comm, StreamHandle);
  Result (*all_gather)(const void*, void*, size_t count, Type, Comm, StreamHandle);
  Result (*broadcast)(const void*, void*, size_t count, Type, int root, Comm, StreamHandle);
  Result (*send)(const void*, size_t count, Type, int peer, Comm, StreamHandle);
  Result (*recv)(void*, size_t count, Type, int peer, Comm, StreamHandle);
};

/// Loads NCCL for HVDRUN_CUDA or RCCL for HVDRUN_ROCM, preferring a copy that the process has
/// loaded already. If no usable library loads, throws an Error that says why.
Library load(hvdrun_device kind);

/// Returns the version of NCCL, or else of RCCL, or 0 if neither is usable.
int available_version();

inline device_probe::Vendor vendor_of(hvdrun_device kind) {
  return kind == HVDRUN_CUDA ? device_probe::Vendor::kNvidia : device_probe::Vendor::kAmd;
}

}  // namespace hvdrun::gpu::nccl
