#pragma once

#include <string>

#include "cli/options/options.h"
#include "launcher/spec/job_spec.h"

/// hvdrun's commands. All of them throw Error.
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

/// Shows where the ranks would run. Connects to the hosts only if their slots depend on their GPUs.
Outcome dry_run(const launcher::JobSpec& job, Format format);

/// Tries every host as a job would, and reports on each.
Outcome check(const launcher::JobSpec& job, Format format);

/// Returns a job that benchmarks the hosts and the links between them.
launcher::JobSpec bench_job(launcher::JobSpec job, Format format);

/// horovodrun's build report, for this machine.
Outcome check_build(const launcher::JobSpec& job);

}  // namespace hvdrun::cli
