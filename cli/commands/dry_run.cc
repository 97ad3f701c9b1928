#include "base/format.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/planning.h"
#include "cli/commands/survey_analysis.h"
#include "cli/render/json_output.h"
#include "cli/render/table.h"
#include "launcher/run/run_job.h"
#include "launcher/spec/start_failure.h"

namespace hvdrun::cli {
namespace {

std::vector<discovery::HostSlots> slots_of(const launcher::JobSpec& job) {
  if (auto listed = listed_slots(job)) return std::move(*listed);
  const launcher::Survey survey = launcher::survey_hosts(job);
  const std::vector<std::string> failures = unreached_hosts(survey);
  if (failures.empty()) return surveyed_slots(job, survey);
  throw launcher::StartFailure(
      launcher::kHostFailureStatus,
      sformat("cannot count the GPUs of hosts that were not reached\n{}\nWith slot counts, or "
              "--slots-per-host, a dry run connects to nothing.",
              join(failures, "\n")));
}

std::string plan_text(const launcher::JobSpec& job, const std::vector<discovery::HostSlots>& hosts,
                      const discovery::RankPlan& plan) {
  std::vector<Row> rows = {{"HOST", "SLOTS", "RANKS"}};
  const bool has_spares =
      job.restarts.limit > 0 || !job.restarts.health_check.empty() || job.host_count;
  for (const auto& [name, slots] : hosts) {
    rows.push_back({name, std::to_string(slots), has_spares && slots > 0 ? "spare" : "none"});
  }
  for (const discovery::Placement& place : plan) {
    if (place.local_rank != 0) continue;
    rows[place.host + 1].back() =
        place.local_size == 1 ? std::to_string(place.rank)
                              : sformat("{}-{}", place.rank, place.rank + place.local_size - 1);
  }
  constexpr const char* kThrough[] = {"", ", through Gloo", ", through MPI"};
  const std::string where =
      job.hosts.empty()
          ? "this machine"
          : sformat("{} from {}", count_of(plan[0].cross_size, "host"), job.hosts_source);
  return sformat("{} on {}{}\n\n{}", count_of(plan.size(), "rank"), where,
                 kThrough[static_cast<int>(job.controller)], table_text(rows));
}

}  // namespace

Outcome dry_run(const launcher::JobSpec& job, Format format) {
  const std::vector<discovery::HostSlots> hosts = slots_of(job);
  const discovery::RankPlan plan = first_plan(job, hosts);
  return {format == Format::kJson ? plan_json(hosts, plan) : plan_text(job, hosts, plan)};
}

}  // namespace hvdrun::cli
