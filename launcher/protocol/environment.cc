#include "launcher/protocol/environment.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::protocol {
namespace {

constexpr std::string_view kMachineVariables =
    "HOSTNAME HOST HOSTTYPE MACHTYPE OSTYPE USER LOGNAME USERNAME MAIL SHELL SHLVL PWD OLDPWD _ "
    "SSH_* SUDO_* DISPLAY WAYLAND_DISPLAY XAUTHORITY XDG_RUNTIME_DIR XDG_SESSION_* "
    "XDG_SEAT XDG_VTNR DBUS_* TMUX TMUX_PANE STY WINDOW GPG_TTY KRB5CCNAME NOTIFY_SOCKET "
    "INVOCATION_ID JOURNAL_STREAM *_VISIBLE_DEVICES NVIDIA_DRIVER_CAPABILITIES ZE_AFFINITY_MASK "
    "GPU_DEVICE_ORDINAL KUBERNETES_* K_MPI_JOB_ROLE POD_* NODE_NAME NODE_IP HOST_IP SLURMD_* "
    "SLURM_NODEID SLURM_TOPOLOGY_* SLURM_CPU_BIND* SLURM_CPUS_ON_NODE SLURM_GPUS_ON_NODE "
    "SLURM_JOB_GPUS SLURM_STEP_GPUS _HOROVOD_SECRET_KEY OMPI_MCA_orte_default_hostfile "
    "I_MPI_HYDRA_HOST_FILE HYDRA_HOST_FILE "
    "PBS_NODENUM PBS_TASKNUM PBS_VNODENUM PBS_MOMPORT SGE_HGR_* CUDA_VISIBLE_DEVICES?*";

constexpr std::string_view kJobVariables =
    // MPI and its process managers.
    "OMPI_COMM_WORLD_* OMPI_UNIVERSE_SIZE OMPI_MCA_ess* OMPI_MCA_orte_ess_* OMPI_MCA_orte_hnp_uri "
    "OMPI_MCA_orte_local_daemon_uri PMIX_RANK PMIX_ID PMIX_NAMESPACE PMIX_SERVER_* PMI_* "
    "MPI_LOCALRANKID MPI_LOCALNRANKS MV2_COMM_WORLD_* "
    // Slurm. Lightning takes a count of tasks as proof that srun started the ranks.
    "SLURM_PROCID SLURM_LOCALID SLURM_GTIDS SLURM_TASK_PID SLURM_NTASKS SLURM_NPROCS "
    "SLURM_STEP_NUM_TASKS "
    // torchrun, and the operators that configure it.
    "RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE GROUP_RANK GROUP_WORLD_SIZE ROLE_NAME ROLE_RANK "
    "ROLE_WORLD_SIZE MASTER_ADDR MASTER_PORT TORCHELASTIC_RUN_ID TORCHELASTIC_RESTART_COUNT "
    "TORCHELASTIC_MAX_RESTARTS TORCHELASTIC_USE_AGENT_STORE TORCHELASTIC_ERROR_FILE "
    "TORCHELASTIC_SIGNALS_TO_HANDLE PET_* "
    // hvdrun. Those that every rank is given anew need no entry.
    "JAX_COORDINATOR_ADDRESS JAX_NUM_PROCESSES JAX_PROCESS_ID HOROVOD_ELASTIC HVDRUN_PORT_RANGE "
    "HVDRUN_LAUNCHER_ID HVDRUN_WORKER_ID HVDRUN_ALONE HVDRUN_RANK_PROCESS HVDRUN_DEFAULTS";

constexpr char kDefaultsVariable[] = "HVDRUN_DEFAULTS";

/// A word of HVDRUN_DEFAULTS: the name and a hash (FNV-1a) of the value, which may be any text.
std::string record_of(const std::string& name, const std::string& value) {
  uint32_t hash = 2166136261U;
  for (const unsigned char byte : value) hash = (hash ^ byte) * 16777619U;
  return sformat("{}:{:08x}", name, hash);
}

}  // namespace

bool matches_any(const std::string& name, std::string_view patterns) {
  while (!patterns.empty()) {
    const std::string pattern(patterns.substr(0, patterns.find(' ')));
    if (::fnmatch(pattern.c_str(), name.c_str(), 0) == 0) return true;
    patterns.remove_prefix(std::min(pattern.size() + 1, patterns.size()));
  }
  return false;
}

bool describes_machine(const std::string& name) { return matches_any(name, kMachineVariables); }

bool describes_image(const std::string& name) {
  return matches_any(name, "PATH LD_LIBRARY_PATH LD_PRELOAD HOME PYTHONHOME VIRTUAL_ENV CONDA_*");
}

bool describes_another_job(const std::string& name) { return matches_any(name, kJobVariables); }

bool is_system_folder(const std::string& folder) {
  return matches_any(
      folder,
      "/bin /sbin /usr/bin /usr/sbin /usr/local/bin /usr/local/sbin /usr/games /usr/local/games");
}

void record_defaults(const Environment& given, Environment& environment) {
  std::string& records = environment[kDefaultsVariable];
  for (const auto& [name, value] : environment) {
    if (given.contains(name) || describes_another_job(name)) continue;
    records += (records.empty() ? "" : " ") + record_of(name, value);
  }
}

Environment recorded_defaults(const Environment& environment) {
  Environment defaults;
  const auto records = environment.find(kDefaultsVariable);
  if (records == environment.end()) return defaults;
  for (const std::string& record : split_copy(records->second, " ")) {
    const auto entry = environment.find(record.substr(0, record.rfind(':')));
    if (entry != environment.end() && record_of(entry->first, entry->second) == record) {
      defaults.insert(*entry);
    }
  }
  return defaults;
}

Environment parse_environment(std::string_view block) {
  Environment environment;
  while (!block.empty()) {
    const std::string_view entry = block.substr(0, block.find('\0'));
    const size_t equals = entry.find('=');
    if (equals != 0 && equals != std::string_view::npos) {
      environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
    }
    block.remove_prefix(std::min(entry.size() + 1, block.size()));
  }
  return environment;
}

Environment own_environment() {
  Environment environment;
  for (char** entry = environ; *entry; ++entry) environment.merge(parse_environment(*entry));
  return environment;
}

}  // namespace hvdrun::protocol
