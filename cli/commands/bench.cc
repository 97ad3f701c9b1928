#include <filesystem>

#include "base/error.h"
#include "base/format.h"
#include "base/paths.h"
#include "cli/commands/commands.h"

namespace hvdrun::cli {

launcher::JobSpec bench_job(launcher::JobSpec job, Format format) {
  if (!job.command.empty()) {
    throw InputError(
        sformat("`hvdrun bench` takes no program, but got '{}'\n  For a program called bench: "
                "hvdrun -- bench",
                job.command[0]));
  }
  // Use the bare name if it is on PATH here, since workers may have hvdrun in another folder.
  const std::string name = "hvdrun-bench";
  const auto beside = std::filesystem::path(own_executable()).replace_filename(name);
  job.command = {find_program(name).empty() ? beside.string() : name};
  if (format == Format::kJson) job.command.emplace_back("--json");
  job.output.prefix = job.output.timestamps = false;
  if (job.hosts.empty() && !job.num_proc) job.num_proc = 2;
  return job;
}

}  // namespace hvdrun::cli
