#pragma once

#include <optional>
#include <vector>

#include "discovery/plan/rank_plan.h"
#include "launcher/hosts/layout.h"
#include "launcher/hosts/survey.h"
#include "launcher/spec/job_spec.h"

/// The slots that a job would find, for commands that start none. All throw InputError.
namespace hvdrun::cli {

/// Nothing if a count depends on a host's GPUs.
std::optional<std::vector<discovery::HostSlots>> listed_slots(const launcher::JobSpec& job);

/// One entry for each machine, with a rank on each slot. Every host of the survey must have been
/// reached.
std::vector<launcher::JobHost> surveyed_hosts(const launcher::JobSpec& job,
                                              const launcher::Survey& survey);

/// The slots of surveyed_hosts().
std::vector<discovery::HostSlots> surveyed_slots(const launcher::JobSpec& job,
                                                 const launcher::Survey& survey);

/// A job like the first round of `job`, if its hosts can change. It runs the discovery script.
launcher::JobSpec as_it_starts(launcher::JobSpec job);

/// Where the ranks run when the job starts.
discovery::RankPlan first_plan(const launcher::JobSpec& job,
                               const std::vector<discovery::HostSlots>& slots);

}  // namespace hvdrun::cli
