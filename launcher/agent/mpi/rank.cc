// Both ends of the handover: the slot that mpirun starts, and the rank that takes its place.

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/clock.h"
#include "base/error.h"
#include "base/format.h"
#include "base/paths.h"
#include "contract/variables.h"
#include "launcher/agent/mpi/commands.h"
#include "launcher/agent/mpi/handover.h"
#include "launcher/agent/mpi/helper_mailbox.h"
#include "launcher/agent/mpi/installation.h"
#include "launcher/agent/mpi/lifeline.h"
#include "launcher/protocol/mpi_plan.h"

namespace hvdrun::mpi {
namespace {

using protocol::Environment;

// The daemon or its shell may have changed these variables, so the rank keeps its own values.
constexpr std::string_view kRanksOwn =
    "PATH PWD OLDPWD SHLVL _ TMPDIR HVDRUN_MPI_* HVDRUN_ADDRESS HOROVOD_GLOO_* no_proxy "
    "no_grpc_proxy";

uint64_t hash_of(const Environment::value_type& entry) {
  return std::hash<std::string>()(entry.first + "=" + entry.second);
}

std::vector<int> own_cpus() {
  cpu_set_t set;
  std::vector<int> cpus;
  if (::sched_getaffinity(0, sizeof set, &set) != 0) return cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

void bind_to(const std::vector<int>& cpus) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  if (::sched_setaffinity(0, sizeof set, &set) != 0) throw_errno("cannot apply mpirun's binding");
}

bool is_open_descriptor(const std::string& text) {
  char* end = nullptr;
  const long number = std::strtol(text.c_str(), &end, 10);
  return *end == '\0' && number > STDERR_FILENO && ::fcntl(static_cast<int>(number), F_GETFD) >= 0;
}

}  // namespace

void Baseline::save(const std::string& folder, Flavor flavor, const Environment& of) {
  Baseline baseline{flavor, {}, own_cpus()};
  for (const auto& entry : of) baseline.variables.push_back(hash_of(entry));
  const std::string path = folder + "/baseline";
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || !write_all(file.get(), wire::encode(baseline))) throw_errno("cannot write " + path);
}

Baseline Baseline::load(const std::string& folder) {
  const auto bytes = read_file(folder + "/baseline");
  if (!bytes) throw_errno("cannot read " + folder + "/baseline");
  return wire::decode<Baseline>(*bytes);
}

int run_slot() {
  const Environment environment = protocol::own_environment();
  const HostPlan plan = plan_in(environment);
  const auto rank = rank_of(environment);
  if (!rank) throw Error("mpirun started a process without a rank");
  if (*rank < plan.first_rank || *rank >= plan.first_rank + plan.slots) {
    throw Error(
        sformat("mpirun placed rank {} on the host of ranks {} to {}\n"
                "  Leave out the MPI arguments that move ranks, such as --map-by node.",
                *rank, plan.first_rank, plan.first_rank + plan.slots - 1));
  }

  const Baseline baseline = Baseline::load(plan.folder);
  Handover handover{baseline.flavor};
  if (own_cpus() != baseline.cpus) handover.cpus = own_cpus();
  for (const auto& entry : environment) {
    if (std::ranges::find(baseline.variables, hash_of(entry)) != baseline.variables.end() ||
        protocol::matches_any(entry.first, kRanksOwn)) {
      continue;
    }
    handover.variables.insert(entry);
    if (entry.first.ends_with("_FD") && is_open_descriptor(entry.second)) {
      handover.descriptor_names.push_back(entry.first);
    }
  }
  // A scheduler's SIGTERM to all processes must not cut the lifeline. mpirun follows up with
  // SIGKILL.
  std::signal(SIGTERM, SIG_IGN);
  hand_over_and_wait(plan.folder, *rank, handover, plan.start_seconds);

  // If the rank left with 0 and without MPI_Finalize, mpirun will say so after this pause.
  std::this_thread::sleep_for(from_seconds(plan.grace_seconds + 1));
  // If the job has failed or is being stopped, other ranks may need longer. The agent ends the
  // slot.
  while (slots_are_kept(plan.folder)) ::pause();
  return 0;
}

int run_rank(const std::vector<std::string>& command) {
  ::prctl(PR_SET_NAME, kWaitingRankName);
  Environment environment = protocol::own_environment();
  const HostPlan plan = plan_in(environment);
  environment.erase(kPlanVariable);
  const int rank = std::stoi(environment.at(contract::kRankVariable));

  const Handover handover = receive_handover(plan.folder, rank, plan.start_seconds);
  if (rank == plan.first_rank && handover.flavor == Flavor::kMpich) {
    HelperMailbox(environment).post("started", plan.network.address, "");
  }
  const Environment given = environment;
  for (const auto& [name, value] : handover.variables) environment[name] = value;
  if (!handover.cpus.empty()) bind_to(handover.cpus);

  Network network = plan.network;
  network.tcp_only |= expand_glob("/sys/class/infiniband/*").empty();
  configure_rank(handover.flavor, network, environment);
  if (const std::string memory = plan.folder + "/shm"; ::access(memory.c_str(), W_OK) == 0) {
    // Otherwise a rank that is killed would leave its segment in /dev/shm.
    environment.try_emplace("OMPI_MCA_btl_vader_backing_directory", memory);
    environment.try_emplace("OMPI_MCA_btl_sm_backing_directory", memory);
  }
  const std::string library = find_library(find_mpirun(plan.program, environment));
  if (!library.empty()) environment.try_emplace(contract::kMpiLibraryVariable, library);
  protocol::record_defaults(given, environment);
  exec(command.front(), command, environment);
}

}  // namespace hvdrun::mpi
