#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "launcher/inspection/inspector.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {

/// Notices that a job has stopped making progress and explains why, with no help from its program.
/// Use it from the loop's thread.
class StallWatch {
 public:
  struct Job {
    /// Whether the rank uses our runtime, which reports on its own operations.
    std::function<bool(int process)> uses_runtime;
    std::function<void(const std::string& report)> announce;
    /// Ends the attempt as a failure. `host` is where the fault lies, or empty if that is unclear.
    std::function<void(const std::string& report, const std::string& host)> fail;
  };

  StallWatch(EventLoop& loop, const JobSpec& spec, Inspector& inspector, Job job);
  ~StallWatch();

  /// The job is ending, so nothing more is reported.
  void stop();
  /// The user has suspended and resumed the job. The time between does not count.
  void resumed();
  /// The ranks that the others have been waiting for, now or as a rule, ascending.
  [[nodiscard]] std::vector<int> stragglers(const Inspection& now) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hvdrun::launcher
