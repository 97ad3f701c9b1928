#include "runtime/bootstrap/rank_variables.h"

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "contract/variables.h"
#include "runtime/settings/environment.h"

namespace hvdrun::runtime {
namespace {

struct MpiVariables {
  const char* rank;
  const char* size;
  bool generic = false;
};

constexpr MpiVariables kMpiVariables[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    {"MPIRUN_RANK", "MPIRUN_NPROCS"},              // MVAPICH's mpirun_rsh
    {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},           // flux run
    {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"},  // jsrun
    {"PALS_RANKID", "PMI_SIZE"},                   // HPE's mpiexec
    {"ALPS_APP_PE", "PMI_SIZE"},                   // aprun
    {"PMI_RANK", "PMI_SIZE", true},
    {"PMI_ID", "PMI_SIZE", true},
    {"PMIX_RANK", "PMI_SIZE", true},
    {"MPI_LOCALRANKID", "PMI_SIZE"},  // Hydra
};

struct RankVariables {
  const char* rank;
  const char* size;
  const char* remedy;
  /// Whether a rank of 0 without a size implies that other ranks exist. It does not for
  /// SLURM_PROCID, for example, which is 0 in a batch script's shell.
  bool zero_counts = false;
};

constexpr char kUseHvdrun[] = "Start the job with hvdrun, torchrun, srun or mpirun";
constexpr char kSetTorchVariables[] =
    "Set all of RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT, or start the job with hvdrun";
constexpr char kSetHorovodVariables[] =
    "Start the job with hvdrun, which sets HOROVOD_RANK, HOROVOD_SIZE and "
    "HOROVOD_GLOO_RENDEZVOUS_ADDR, and pass all its variables on";
constexpr char kKeepSlurmVariables[] =
    "Pass all of srun's SLURM_ variables on, and set no RANK or WORLD_SIZE that contradicts them";

constexpr RankVariables kOtherVariables[] = {
    {contract::kRankVariable, contract::kSizeVariable, kSetHorovodVariables, true},
    {contract::kWorkerVariable, contract::kSizeVariable, kSetHorovodVariables, true},
    {contract::kLocalRankVariable, contract::kLocalSizeVariable, kSetHorovodVariables},
    {contract::kCrossRankVariable, contract::kCrossSizeVariable, kSetHorovodVariables},
    {"RANK", "WORLD_SIZE", kSetTorchVariables, true},
    {"LOCAL_RANK", "LOCAL_WORLD_SIZE", kSetTorchVariables},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", kKeepSlurmVariables},
    {"PET_NODE_RANK", "PET_NNODES", "Start the program with torchrun, which reads these"},
    {"JAX_PROCESS_ID", "JAX_NUM_PROCESSES", kUseHvdrun},
    {"PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", kUseHvdrun},
    {"PBS_VNODENUM", "", kUseHvdrun},  // pbsdsh
};

int small_number(const char* name) {
  const int64_t number = number_variable(name).value_or(0);
  if (number > INT32_MAX) throw InputError(sformat("{} is too large: {}", name, number));
  return static_cast<int>(number);
}

/// Open MPI sets PMIX_RANK itself in a program that initializes it without any starter.
bool is_set_by_singleton(std::string_view name) {
  return name == "PMIX_RANK" && variable("OMPI_MCA_ess") == "singleton";
}

void require_alone(const RankVariables& names) {
  const std::optional<std::string> rank = variable(names.rank);
  const std::optional<std::string> size = variable(names.size);
  const int64_t number = parse_integer(rank.value_or("")).value_or(-1);
  const bool several = size ? *size != "1" : names.zero_counts && number == 0;
  if (number <= 0 && !several) return;
  std::vector<std::string> found;
  if (rank) found.push_back(sformat("{} is {}", names.rank, *rank));
  if (size) found.push_back(sformat("{} is {}", names.size, *size));
  throw InputError(
      sformat("{}, so this process seems to be one of several ranks, but it cannot find the "
              "others\n  {}. To run it as a job of one, set {}=1.",
              join(found, " and "), names.remedy, kAloneVariable));
}

}  // namespace

std::optional<MpiPlace> find_mpi_place() {
  for (const auto& [rank, size, generic] : kMpiVariables) {
    if (!variable(rank) || is_set_by_singleton(rank)) continue;
    MpiPlace place{.variable = rank, .rank = small_number(rank), .generic = generic};
    if (variable(size)) place.size = small_number(size);
    return place;
  }
  return std::nullopt;
}

std::string explain_need_for_mpi(const MpiPlace& place, const std::string& cause) {
  return sformat(
      "{} says that this is rank {} of an MPI job, but MPI did not start: {}\n  To do without MPI, "
      "start the job with hvdrun. To run this process as a job of one, set {}=1.",
      place.variable, place.rank, cause, kAloneVariable);
}

void require_mpi_agrees(const MpiPlace& place, int mpi_rank, int mpi_size) {
  // Without the manager's size, a world of one cannot be told from a failure to join.
  if (place.size ? mpi_size == *place.size : mpi_size > 1) return;
  throw InputError(sformat(
      "{} says that this is rank {}{}, but the MPI library says rank {} of {}\n  Set {} to the "
      "library that belongs to this starter, or start the job with hvdrun. To run it as a job of "
      "one, set {}=1.",
      place.variable, place.rank, place.size ? sformat(" of {}", *place.size) : "", mpi_rank,
      mpi_size, contract::kMpiLibraryVariable, kAloneVariable));
}

void require_no_other_ranks() {
  for (const RankVariables& names : kOtherVariables) require_alone(names);
  for (const MpiVariables& names : kMpiVariables) {
    require_alone({names.rank, names.size, kUseHvdrun});
  }
}

}  // namespace hvdrun::runtime
