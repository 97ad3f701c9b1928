// The input's lines are a host list, a selection from it, and Slurm's counts for it.

#include "base/error.h"
#include "discovery/hostfile/host_filter.h"
#include "discovery/hostfile/host_range.h"
#include "discovery/schedulers/allocation.h"
#include "target.h"

using namespace hvdrun;
using namespace hvdrun::discovery;

namespace {

std::string take_line(std::string_view& input) {
  const std::string line(input.substr(0, input.find('\n')));
  input.remove_prefix(std::min(line.size() + 1, input.size()));
  return line;
}

template <typename Step>
void may_refuse(Step step) {
  try {
    step();
  } catch (const InputError& error) {
    HVDRUN_CHECK(*error.what() != '\0');
  }
}

}  // namespace

void fuzz(std::string_view input) {
  const std::string hosts = take_line(input);
  const std::string selection = take_line(input);
  const std::string counts = take_line(input);
  may_refuse([&] { HVDRUN_CHECK(expand_ranges(hosts).size() <= kMaxHosts); });
  may_refuse([&] {
    const HostList all = parse_host_list(hosts);
    for (const auto narrow : {include_hosts, exclude_hosts}) {
      HostList some = all;
      may_refuse([&] { narrow(some, selection); });
      HVDRUN_CHECK(some.hosts.size() <= all.hosts.size());
    }
  });
  may_refuse(
      [&] { find_allocation({{"SLURM_JOB_NODELIST", hosts}, {"SLURM_TASKS_PER_NODE", counts}}); });
  may_refuse([&] { find_allocation({{"LSB_MCPU_HOSTS", hosts}}); });
}
