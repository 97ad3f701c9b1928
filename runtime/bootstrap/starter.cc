#include "runtime/bootstrap/starter.h"

#include "base/format.h"
#include "base/setting.h"
#include "contract/variables.h"
#include "runtime/control/addresses.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {
namespace {

int required_number(const char* name, const char* because_of) {
  const std::optional<int64_t> number = number_variable(name);
  if (!number) throw InputError(sformat("{} is set, but {} is not", because_of, name));
  if (*number > INT32_MAX) throw InputError(sformat("{} is too large: {}", name, *number));
  return static_cast<int>(*number);
}

Starter ranked(Starter::Kind kind, const char* rank_name, const char* size_name) {
  Starter starter{.kind = kind,
                  .rank = required_number(rank_name, size_name),
                  .size = required_number(size_name, rank_name)};
  if (starter.rank >= starter.size) {
    throw InputError(
        sformat("{} is {}, but {} is only {}", rank_name, starter.rank, size_name, starter.size));
  }
  return starter;
}

Starter from_launcher() {
  Starter starter =
      ranked(Starter::Kind::kRendezvous, contract::kRankVariable, contract::kSizeVariable);
  starter.host = *variable(contract::kRendezvousAddressVariable);
  starter.port =
      required_number(contract::kRendezvousPortVariable, contract::kRendezvousAddressVariable);
  if (variable(contract::kWorkerVariable)) {
    starter.worker = required_number(contract::kWorkerVariable, "");
  }
  if (variable(contract::kLocalRankVariable) && variable(contract::kCrossRankVariable)) {
    const auto number = [](const char* name) {
      return required_number(name, contract::kLocalRankVariable);
    };
    starter.position = {number(contract::kLocalRankVariable), number(contract::kLocalSizeVariable),
                        number(contract::kCrossRankVariable), number(contract::kCrossSizeVariable)};
  }
  return starter;
}

Starter direct(const char* rank_name, const char* size_name, std::string host,
               std::initializer_list<const char*> job_variables) {
  Starter starter = ranked(Starter::Kind::kDirect, rank_name, size_name);
  starter.host = std::move(host);
  constexpr char kPortVariable[] = "HVDRUN_MASTER_PORT";
  if (const auto port = variable(kPortVariable)) {
    starter.port = static_cast<int>(read_whole_number(kPortVariable, *port, 0, UINT16_MAX));
  }
  for (const char* name : job_variables) starter.job_tag += variable(name).value_or("") + "/";
  return starter;
}

/// A batch script has SLURM_PROCID too, but only srun's tasks have a step.
bool is_slurm_task() {
  return variable("SLURM_STEP_NODELIST") && variable("SLURM_PROCID") &&
         variable("SLURM_STEP_NUM_TASKS");
}

/// Whether srun itself has set the variables of PMI, and not a process manager inside its step.
bool is_from_srun(const MpiPlace& place) {
  return place.generic && is_slurm_task() && place.rank == number_variable("SLURM_PROCID") &&
         (!place.size || *place.size == number_variable("SLURM_STEP_NUM_TASKS"));
}

/// A variable may be left over from elsewhere, so accept a size of 1 only if no other variable
/// indicates more ranks.
Starter unless_falsely_alone(Starter starter) {
  if (starter.size == 1) require_no_other_ranks();
  return starter;
}

Starter detect() {
  if (variable(contract::kRankVariable) && variable(contract::kRendezvousAddressVariable))
    return from_launcher();
  const bool under_mpirun = variable("OMPI_COMM_WORLD_RANK") || variable("MPI_LOCALRANKID");
  const bool under_torchrun = variable("TORCHELASTIC_RUN_ID").has_value();
  if (variable("RANK") && variable("MASTER_ADDR") && (!under_mpirun || under_torchrun)) {
    Starter starter = direct("RANK", "WORLD_SIZE", *variable("MASTER_ADDR"),
                             {"MASTER_PORT", "TORCHELASTIC_RESTART_COUNT"});
    return under_torchrun ? starter : unless_falsely_alone(starter);
  }
  if (const auto place = find_mpi_place(); place && (under_mpirun || !is_from_srun(*place))) {
    // Other managers start programs of any kind, and their only task needs no MPI library.
    if (!under_mpirun && place->size == 1 && place->rank == 0) return {};
    return {.kind = Starter::Kind::kMpi, .data_through_mpi = true, .mpi_place = place};
  }
  if (is_slurm_task()) {
    return unless_falsely_alone(direct("SLURM_PROCID", "SLURM_STEP_NUM_TASKS",
                                       first_slurm_node(*variable("SLURM_STEP_NODELIST")),
                                       {"SLURM_JOB_ID", "SLURM_STEP_ID"}));
  }
  return unless_falsely_alone({});
}

bool are_equal(const char* first, const char* second) {
  return variable(first) && variable(first) == variable(second);
}

bool has_one_host(const Starter& starter) {
  if (starter.kind == Starter::Kind::kMpi) {
    return are_equal("OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE") ||
           are_equal("MPI_LOCALNRANKS", "PMI_SIZE");
  }
  if (starter.kind != Starter::Kind::kDirect) return false;
  // The first node of several may call itself localhost, so the count of ranks comes first.
  const bool from_torch = variable("RANK") && variable("MASTER_ADDR");
  if (from_torch && variable("LOCAL_WORLD_SIZE"))
    return are_equal("LOCAL_WORLD_SIZE", "WORLD_SIZE");
  const std::optional<std::string> nodes = variable("SLURM_STEP_NODELIST");
  if (nodes && number_variable("SLURM_STEP_NUM_TASKS") == starter.size)
    return *nodes == first_slurm_node(*nodes);
  return starter.host == "localhost" || is_loopback(starter.host);
}

}  // namespace

bool Starter::is_hvdrun() const {
  return kind == Kind::kRendezvous && variable(contract::kJobIdVariable);
}

Starter Starter::from_environment() {
  if (switch_variable(kAloneVariable).value_or(false)) return {};
  Starter starter = detect();
  starter.one_host = has_one_host(starter);
  const char* name = variable(contract::kCpuOperationsVariable) ? contract::kCpuOperationsVariable
                                                                : contract::kControllerVariable;
  if (const auto back_end = variable(name)) {
    starter.data_through_mpi = read_choice(name, *back_end, {"gloo", "mpi"}) == 1;
  }
  return starter;
}

std::string first_slurm_node(std::string_view list) {
  std::string name;
  bool in_brackets = false;
  bool skipping = false;
  for (const char c : list) {
    if (c == '[' || c == ']') {
      in_brackets = c == '[';
      skipping = false;
    } else if (c == ',' && !in_brackets) {
      break;
    } else if (in_brackets && (c == ',' || c == '-')) {
      skipping = true;
    } else if (!skipping) {
      name += c;
    }
  }
  return name;
}

}  // namespace hvdrun::runtime
