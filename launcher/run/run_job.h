#pragma once

#include <string>

#include "launcher/spec/job_spec.h"
#include "launcher/spec/start_failure.h"
#include "rendezvous_server/store.h"

namespace hvdrun::launcher {

struct RunOptions {
  std::string name;  ///< For the job's record. May be empty.
  /// The calling process exits once the ranks have started, and run_job() returns in a child.
  bool detach = false;
};

/// Runs the job to its end and returns the exit status, having printed any failure. Throws
/// InputError for a job that is refused before it has a record. Takes over the process's signals
/// and standard streams meanwhile. The caller may preset keys in `store`, and read it afterwards.
int run_job(const JobSpec& spec, rendezvous::Store& store, const RunOptions& options);

/// The exit status for an error that ends hvdrun.
int status_for(const std::exception& error);

}  // namespace hvdrun::launcher
