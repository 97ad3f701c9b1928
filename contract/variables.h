#pragma once

#include <string_view>

/// The names of the environment variables and rendezvous scopes that the launcher and the ranks
/// share.
namespace hvdrun::contract {

// The environment variables that the launcher or its agent sets, and the runtime reads.

inline constexpr char kRankVariable[] = "HOROVOD_RANK";
inline constexpr char kSizeVariable[] = "HOROVOD_SIZE";
inline constexpr char kLocalRankVariable[] = "HOROVOD_LOCAL_RANK";
inline constexpr char kLocalSizeVariable[] = "HOROVOD_LOCAL_SIZE";
inline constexpr char kCrossRankVariable[] = "HOROVOD_CROSS_RANK";
inline constexpr char kCrossSizeVariable[] = "HOROVOD_CROSS_SIZE";
inline constexpr char kHostNameVariable[] = "HOROVOD_HOSTNAME";
inline constexpr char kControllerVariable[] = "HOROVOD_CONTROLLER";
inline constexpr char kCpuOperationsVariable[] = "HOROVOD_CPU_OPERATIONS";
inline constexpr char kInterfaceVariable[] = "HOROVOD_GLOO_IFACE";
inline constexpr char kRendezvousAddressVariable[] = "HOROVOD_GLOO_RENDEZVOUS_ADDR";
inline constexpr char kRendezvousPortVariable[] = "HOROVOD_GLOO_RENDEZVOUS_PORT";
/// Only hvdrun sets this, so it tells a rank that the launcher is not horovodrun.
inline constexpr char kJobIdVariable[] = "HVDRUN_JOB_ID";
inline constexpr char kAddressVariable[] = "HVDRUN_ADDRESS";
inline constexpr char kPortRangeVariable[] = "HVDRUN_PORT_RANGE";
inline constexpr char kMpiLibraryVariable[] = "HVDRUN_MPI_LIBRARY";
inline constexpr char kStallLimitVariable[] = "HOROVOD_STALL_SHUTDOWN_TIME_SECONDS";
inline constexpr char kNoStallCheckVariable[] = "HOROVOD_STALL_CHECK_DISABLE";
/// Holds an elastic worker's number. Unlike its rank, the number never changes.
inline constexpr char kWorkerVariable[] = "HVDRUN_WORKER_ID";

// The runtime's scopes in the rendezvous.

/// Every scope of the runtime starts with this prefix. In the scope where ranks meet during init,
/// the prefix is followed by a hash of their ranks and the meeting's sequence number.
inline constexpr char kScopePrefix[] = "hvdrun_";
inline constexpr char kElasticScope[] = "hvdrun_elastic_1";  ///< See elastic.h.
inline constexpr char kFailureScope[] = "hvdrun_failure_1";  ///< See failure.h.
inline constexpr char kStatusScope[] = "hvdrun_status_1";    ///< See rank_status.h.

/// Whether the scope is one of the runtime's, whose values are of no use in a later elastic round.
constexpr bool serves_one_round(std::string_view scope) { return scope.starts_with(kScopePrefix); }

}  // namespace hvdrun::contract
