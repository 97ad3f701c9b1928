#pragma once

#include "launcher/spec/job_spec.h"
#include "launcher/spec/start_failure.h"
#include "rendezvous_server/store.h"

namespace hvdrun::launcher {

/// Runs the job to its end and returns the exit status, having printed any failure. Throws
/// InputError for a job that cannot be placed. Takes over the process's signals and standard
/// streams meanwhile. The caller may preset keys in `store`, and read it afterwards.
int run_job(const JobSpec& spec, rendezvous::Store& store);

}  // namespace hvdrun::launcher
