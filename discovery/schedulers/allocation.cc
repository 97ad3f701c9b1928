#include "discovery/schedulers/allocation.h"

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "discovery/schedulers/slurm.h"

namespace hvdrun::discovery {
namespace {

HostList lsf_hosts(const Environment& environment) {
  const std::string pairs = value_of(environment, "LSB_MCPU_HOSTS");
  if (pairs.empty()) return hostfile_in(environment, "LSB_DJOB_HOSTFILE");
  const std::vector<std::string_view> words = split(pairs);
  if (words.size() % 2 != 0) {
    throw InputError(
        sformat("LSB_MCPU_HOSTS={} is not pairs of a host and a count", in_quotes(pairs)));
  }
  HostListBuilder builder("the LSF allocation");
  for (size_t i = 0; i < words.size(); i += 2) {
    builder.add(sformat("{} slots={}", words[i], words[i + 1]), "LSB_MCPU_HOSTS");
  }
  return std::move(builder).finish();
}

/// In a file with a line for each slot, a host on one line has one slot, whatever its GPUs.
HostList line_per_slot(HostList list) {
  for (Host& host : list.hosts) host.slots = host.slots.value_or(1);
  return list;
}

}  // namespace

std::optional<Allocation> find_allocation(const Environment& environment) {
  if (const auto variable = first_set(environment, {"OMPI_MCA_orte_default_hostfile",
                                                    "I_MPI_HYDRA_HOST_FILE", "HYDRA_HOST_FILE"})) {
    return Allocation{Scheduler::kMpiJob, hostfile_in(environment, *variable)};
  }
  // Slurm also sets PBS's variables where its compatibility plug-in is on, so it comes first.
  if (auto slurm = slurm_allocation(environment)) return slurm;
  if (first_set(environment, {"LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE"})) {
    HostList list = line_per_slot(lsf_hosts(environment));
    // Under IBM's Cluster System Management the first host only runs the batch script.
    if (first_set(environment, {"CSM_ALLOCATION_ID"}) && list.hosts.size() > 1) {
      list.hosts.erase(list.hosts.begin());
    }
    return Allocation{Scheduler::kLsf, std::move(list)};
  }
  if (first_set(environment, {"PBS_NODEFILE"})) {
    return Allocation{Scheduler::kPbs, line_per_slot(hostfile_in(environment, "PBS_NODEFILE"))};
  }
  if (first_set(environment, {"PE_HOSTFILE"})) {
    return Allocation{Scheduler::kGridEngine, hostfile_in(environment, "PE_HOSTFILE")};
  }
  return std::nullopt;
}

}  // namespace hvdrun::discovery
