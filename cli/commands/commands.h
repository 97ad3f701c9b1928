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

/// Runs the job and returns its exit status.
int launch(const launcher::JobSpec& job, const Options& options);

/// These four print as they go, and return the exit status.
int show_status(const Options& options, Format format);
int attach(const Options& options);
int show_logs(const Options& options);
int stop_job(const Options& options);

/// Connects to the hosts only if their slots depend on their GPUs.
Outcome dry_run(const launcher::JobSpec& job, Format format);

/// Tries every host as a job would, and reports on each.
Outcome check(const launcher::JobSpec& job, Format format);

/// The job that measures the hosts and the links between them.
launcher::JobSpec bench_job(launcher::JobSpec job, Format format);

/// horovodrun's build report, for this machine.
Outcome check_build(const launcher::JobSpec& job);

}  // namespace hvdrun::cli
