#include "cli/render/rank_text.h"

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::cli {

std::string job_heading(const launcher::JobStatus& job) {
  const auto& [id, name] = job.label;
  const std::string label =
      id.empty() ? "" : sformat("{}{}, process ", id, name.empty() ? "" : " (" + name + ")");
  return sformat("job {}{}: {}, {}, running for {:.0f} s\n", label, job.pid, printable(job.program),
                 count_of(job.ranks.size(), "rank"), job.running_seconds);
}

std::string state_text(char state) {
  switch (state) {
    case 'R':
      return "running";
    case 'S':
    case 'I':
      return "sleeping";
    case 'D':
      return "waiting for a disk or driver";
    case 'T':
      return "stopped";
    case 'Z':
      return "ended";
    default:
      return "in an unknown state";
  }
}

std::string condition_of(const protocol::RankSnapshot& snapshot) {
  if (snapshot.state == 'T' || snapshot.state == 'D') {
    return state_text(snapshot.state);
  }
  return snapshot.responsive == false ? "holding the GIL" : "";
}

}  // namespace hvdrun::cli
