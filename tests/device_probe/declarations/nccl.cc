#include <nccl.h>

#include "runtime/gpu/nccl_library.h"
#include "same_abi.h"

namespace hvdrun::gpu::nccl {

SAME_NUMBER(kSuccess, ncclSuccess);
SAME_NUMBER(kInProgress, ncclInProgress);
SAME_NUMBER(kInt8, ncclInt8);
SAME_NUMBER(kUint8, ncclUint8);
SAME_NUMBER(kInt32, ncclInt32);
SAME_NUMBER(kUint32, ncclUint32);
SAME_NUMBER(kInt64, ncclInt64);
SAME_NUMBER(kUint64, ncclUint64);
SAME_NUMBER(kFloat16, ncclFloat16);
SAME_NUMBER(kFloat32, ncclFloat32);
SAME_NUMBER(kFloat64, ncclFloat64);
SAME_NUMBER(kBfloat16, ncclBfloat16);
SAME_NUMBER(kSum, ncclSum);
SAME_NUMBER(kMax, ncclMax);
SAME_NUMBER(kMin, ncclMin);
SAME_NUMBER(kProduct, ncclProd);

constexpr ncclConfig_t kTheirConfig = NCCL_CONFIG_INITIALIZER;
SAME_NUMBER(Config().magic, kTheirConfig.magic);
SAME_FIELD(Config, size, ncclConfig_t, size);
SAME_FIELD(Config, magic, ncclConfig_t, magic);
SAME_FIELD(Config, version, ncclConfig_t, version);
SAME_FIELD(Config, blocking, ncclConfig_t, blocking);
#if NCCL_VERSION_CODE >= 21700
SAME_NUMBER(Config().cluster_size, NCCL_CONFIG_UNDEF_INT);
SAME_FIELD(Config, cluster_size, ncclConfig_t, cgaClusterSize);
#endif

// The config has grown, and says its own size.
ncclResult_t init_with_our_config(ncclComm_t*, int, ncclUniqueId, int, Config*);
static_assert(std::is_same_v<decltype(ncclCommInitRankConfig),
                             ncclResult_t(ncclComm_t*, int, ncclUniqueId, int, ncclConfig_t*)>);
SAME_SIGNATURE(Library::comm_init_rank_config, init_with_our_config);

SAME_SIGNATURE(Library::get_error_string, ncclGetErrorString);
SAME_SIGNATURE(Library::get_last_error, ncclGetLastError);
SAME_SIGNATURE(Library::get_unique_id, ncclGetUniqueId);
SAME_SIGNATURE(Library::comm_get_async_error, ncclCommGetAsyncError);
SAME_SIGNATURE(Library::comm_count, ncclCommCount);
SAME_SIGNATURE(Library::comm_abort, ncclCommAbort);
SAME_SIGNATURE(Library::group_start, ncclGroupStart);
SAME_SIGNATURE(Library::group_end, ncclGroupEnd);
SAME_SIGNATURE(Library::all_reduce, ncclAllReduce);
SAME_SIGNATURE(Library::reduce_scatter, ncclReduceScatter);
SAME_SIGNATURE(Library::all_gather, ncclAllGather);
SAME_SIGNATURE(Library::broadcast, ncclBroadcast);
SAME_SIGNATURE(Library::send, ncclSend);
SAME_SIGNATURE(Library::recv, ncclRecv);

// A function that is added to Library needs a line above.
SAME_NUMBER(sizeof(Library) - offsetof(Library, get_error_string), 15 * sizeof(void*));

}  // namespace hvdrun::gpu::nccl
