#pragma once

#include <string>
#include <vector>

#include "launcher/hosts/layout.h"

/// Confines ranks to the part of each host that a batch scheduler gave to the job.
namespace hvdrun::launcher {

/// Narrows a probed host's `gpus` and cores to the job's, under PBS, LSF and Grid Engine. Throws
/// InputError if its ranks could take another job's GPUs.
void keep_to_share(const JobSpec& spec, const discovery::Host& listed, JobHost& host);

/// A line for each group of hosts on which the scheduler's count leaves GPUs without a rank.
std::vector<std::string> idle_gpu_warnings(const JobSpec& spec, const std::vector<JobHost>& hosts);

}  // namespace hvdrun::launcher
