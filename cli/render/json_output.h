#pragma once

#include <string>

#include "cli/options/options.h"
#include "cli/render/findings.h"
#include "discovery/plan/rank_plan.h"
#include "launcher/record/job_folder.h"
#include "launcher/status/job_status.h"

/// The documents of --json, which docs/checking.md, docs/troubleshooting.md and
/// docs/daily-work.md describe.
namespace hvdrun::cli {

std::string plan_json(const std::vector<discovery::HostSlots>& hosts,
                      const discovery::RankPlan& plan);

std::string check_json(const launcher::Survey& survey, const Findings& findings);

std::string status_json(const std::vector<launcher::JobStatus>& jobs, const StatusOptions& options);

std::string records_json(const std::vector<record::FoundJob>& jobs);

}  // namespace hvdrun::cli
