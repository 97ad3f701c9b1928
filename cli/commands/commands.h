#pragma once

#include <string>

#include "cli/options/options.h"
#include "launcher/spec/job_spec.h"

/// What hvdrun can do. Each has a file of its own, and throws Error.
namespace hvdrun::cli {

enum class Format { kText, kJson };

struct Outcome {
  std::string output;
  int status = 0;
};

/// Runs the job and returns its exit status. `python_call` is the folder of hvdrun.run(), if any.
int launch(const launcher::JobSpec& job, const std::optional<std::string>& python_call);

/// Prints as it goes, and returns the exit status.
int show_status(const StatusOptions& options, Format format);

/// Connects to the hosts only if their slots depend on their GPUs.
Outcome dry_run(const launcher::JobSpec& job, Format format);

/// Tries every host as a job would, and reports on each.
Outcome check(const launcher::JobSpec& job, Format format);

/// The job that measures the hosts and the links between them.
launcher::JobSpec bench_job(launcher::JobSpec job, Format format);

/// horovodrun's build report, for this machine.
Outcome check_build(const launcher::JobSpec& job);

}  // namespace hvdrun::cli
