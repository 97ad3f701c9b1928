#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "launcher/inspection/inspector.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {
namespace stall {
class MismatchCheck;
class StallDetector;
}  // namespace stall

/// Notices that a job has stopped making progress and explains why, with no help from its program.
/// It also notices collectives that complete although they differ. Use it from the loop's thread.
class StallWatch {
 public:
  struct Job {
    /// Whether the rank uses our runtime, which reports on its own operations.
    std::function<bool(int process)> uses_runtime;
    std::function<void(const std::string& report)> announce;
    /// Ends the attempt as a failure. `host` is where the fault lies, or empty if that is unclear.
    std::function<void(const std::string& report, const std::string& host)> fail;
    /// Ends the job, since mismatch() has a report.
    std::function<void()> fail_for_mismatch;
  };

  StallWatch(EventLoop& loop, const JobSpec& spec, Inspector& inspector, Job job);
  ~StallWatch();

  /// The job is ending, so nothing more is reported.
  void stop();
  /// The user has suspended and resumed the job. The time between does not count.
  void resumed();
  /// While a rank is at a breakpoint, nothing is reported and the time does not count.
  void pause(bool paused);
  /// The ranks that the others are waiting for, or often wait for, ascending.
  [[nodiscard]] std::vector<int> stragglers(const Inspection& now) const;

  /// Takes what a rank's hook has put in protocol::kCallsScope, also after stop(). Returns false if
  /// it is malformed.
  bool take_calls(int rank, const std::string& value);
  /// The report, if the ranks' collectives have proved the job's results wrong.
  [[nodiscard]] std::optional<std::string> mismatch() const;

 private:
  void poll_later(Duration time_spent);
  void poll(Inspector::Depth depth);
  void react(const Inspection& inspection, Inspector::Depth depth, TimePoint asked_at);

  Inspector& inspector_;
  Job job_;
  std::unique_ptr<stall::StallDetector> detector_;
  std::unique_ptr<stall::MismatchCheck> mismatch_check_;
  bool is_enabled_;
  size_t ranks_ = 0;
  bool paused_ = false;
  std::minstd_rand random_{std::random_device()()};
  Timer timer_;
  Timer mismatch_timer_;
  /// Inspection callbacks hold this weakly, and do nothing once the watch has stopped or is gone.
  std::shared_ptr<StallWatch*> self_;
};

}  // namespace hvdrun::launcher
