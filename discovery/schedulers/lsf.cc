#include "discovery/schedulers/lsf.h"

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "discovery/schedulers/scheduler_counts.h"
#include "discovery/schedulers/scheduler_program.h"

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

}  // namespace

std::optional<Allocation> lsf_allocation(const Environment& environment) {
  if (!first_set(environment, {"LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE"})) return std::nullopt;
  Allocation allocation{Scheduler::kLsf, lsf_hosts(environment)};
  std::vector<Host>& hosts = allocation.list.hosts;
  settle_slots(allocation.list, has_own_gpus(environment));
  if (first_set(environment, {"CSM_ALLOCATION_ID"})) {
    // Under IBM's Cluster System Management the first host only runs the batch script, and LSF
    // leaves starting tasks on the others to jsrun.
    if (hosts.size() > 1) hosts.erase(hosts.begin());
  } else if (first_set(environment, {"LSB_JOBID"})) {
    allocation.remote_exec =
        find_scheduler_program(environment, "blaunch", {value_of(environment, "LSF_BINDIR")});
  }
  return allocation;
}

}  // namespace hvdrun::discovery
