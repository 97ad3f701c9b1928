#pragma once

#include <optional>
#include <vector>

#include "discovery/plan/rank_plan.h"
#include "launcher/hosts/layout.h"
#include "launcher/hosts/survey.h"
#include "launcher/spec/job_spec.h"

/// Computes a job's slots and rank plan without starting it. All functions throw InputError.
namespace hvdrun::cli {

/// Returns the slots without contacting any host, or nullopt if a count depends on a host's GPUs.
std::optional<std::vector<discovery::HostSlots>> listed_slots(const launcher::JobSpec& job);

/// Returns one entry for each distinct machine, with as many ranks as it has slots. Every host of
/// the survey must have been reached.
std::vector<launcher::JobHost> surveyed_hosts(const launcher::JobSpec& job,
                                              const launcher::Survey& survey);

/// The slots of surveyed_hosts().
std::vector<discovery::HostSlots> surveyed_slots(const launcher::JobSpec& job,
                                                 const launcher::Survey& survey);

/// For a job whose hosts can change, returns the job with the hosts and size that it would start
/// with. Runs the discovery script, if there is one.
launcher::JobSpec as_it_starts(launcher::JobSpec job);

/// Where the ranks run when the job starts.
discovery::RankPlan first_plan(const launcher::JobSpec& job,
                               const std::vector<discovery::HostSlots>& slots);

}  // namespace hvdrun::cli
