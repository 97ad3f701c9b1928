#include "cli/commands/commands.h"
#include "cli/commands/survey_analysis.h"
#include "cli/render/check_text.h"
#include "cli/render/json_output.h"
#include "launcher/spec/wording.h"
#include "launcher/sync/job_code.h"

namespace hvdrun::cli {

Outcome check(const launcher::JobSpec& asked, Format format) {
  launcher::JobSpec job = asked;
  launcher::JobCode code(job, launcher::announce);
  const launcher::Survey survey = launcher::survey_hosts(job);
  const Findings findings = analyze_survey(job, survey);
  return {format == Format::kJson ? check_json(survey, findings)
                                  : check_text(survey, findings, job.verbose),
          findings.status};
}

}  // namespace hvdrun::cli
