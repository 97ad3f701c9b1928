#pragma once

#include <string>

#include "base/clock.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {

/// How long ranks get between being asked to stop and being killed.
struct Grace {
  /// Applies when a rank has failed, or the job is over.
  Duration after_failure{};
  /// Applies when the job is signalled from outside, or an agent loses its launcher. The ranks may
  /// be saving their work.
  Duration after_signal{};
  /// What sets `after_signal`, in a few words for a message. Empty for the default.
  std::string source;
};

Grace grace_of(const JobSpec& spec);

/// The name of the batch scheduler that the launcher runs under. Empty if there is none.
std::string batch_scheduler_of(const JobSpec& spec);

}  // namespace hvdrun::launcher
