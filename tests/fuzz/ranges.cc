// The input's lines are a host list, a selection from it, and Slurm's counts for it. The
// selection is also PBS's list of GPUs, a GPU mask and a list of CPUs. The whole input is also the
// output of scontrol.

#include "base/text.h"
#include "device_probe/system_files.h"
#include "device_probe/visibility.h"
#include "discovery/hostfile/host_filter.h"
#include "discovery/hostfile/host_range.h"
#include "discovery/schedulers/allocation.h"
#include "discovery/schedulers/slurm_record.h"
#include "input_folder.h"
#include "refusal.h"
#include "target.h"

using namespace hvdrun;
using namespace hvdrun::discovery;

namespace {

std::string take_line(std::string_view& input) {
  const std::string line(input.substr(0, input.find('\n')));
  input.remove_prefix(std::min(line.size() + 1, input.size()));
  return line;
}

void check_slurm_records(std::string_view text) {
  for (const auto& [id, record] : parse_slurm_records(text)) {
    for (const auto& [node, gpus] : record.gpus) HVDRUN_CHECK(gpus > 0 && gpus <= kMaxSlots);
    HVDRUN_CHECK(record.implied_tasks_per_node >= 0 && record.implied_tasks_per_node <= kMaxSlots);
  }
}

void check_pbs_files(const std::string& hosts, const std::string& gpus) {
  static InputFolder folder;
  const auto allocation = find_allocation({{"PBS_NODEFILE", folder.write("nodes", hosts)},
                                           {"PBS_GPUFILE", folder.write("gpus", gpus)}});
  for (const auto& [host, share] : allocation.value().shares) {
    for (const std::string& gpu : share.gpus) HVDRUN_CHECK(contains(gpus, "-" + gpu));
  }
}

void check_device_lists(const std::string& list) {
  using namespace device_probe;
  const std::vector<int> cpus = parse_cpu_list(list.substr(0, 100));
  HVDRUN_CHECK(parse_cpu_list(format_cpu_list(cpus)) == cpus);
  const std::vector<Accelerator> all{{.uuid = "GPU-ab"}, {.uuid = "GPU-ac"}};
  for (const auto reader : {MaskReader::kCuda, MaskReader::kRocr, MaskReader::kHip}) {
    const auto visible = apply_ordering_mask(all, list, reader);
    HVDRUN_CHECK(visible.size() < 2 || (visible.size() == 2 && visible[0].uuid != visible[1].uuid));
  }
}

}  // namespace

void fuzz(std::string_view input) {
  // Each line may stand for kMaxHosts nodes, so a long text would run into the time limit.
  may_refuse([&] { check_slurm_records(input.substr(0, 512)); });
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
  may_refuse([&] { check_pbs_files(hosts, selection); });
  check_device_lists(selection);
}
