#pragma once

#include <optional>
#include <set>
#include <string>

#include "launcher/job/outcome.h"
#include "launcher/output/output_copy.h"
#include "launcher/record/recorder.h"
#include "launcher/run/detachment.h"
#include "launcher/run/run_job.h"

namespace hvdrun::launcher {

/// Passes the job's output, its progress and the launcher's own messages to the Recorder. A process
/// has at most one History. Use it from the loop's thread.
class History : public OutputCopy {
 public:
  /// With `options.detach` it forks as Detachment does. Throws InputError for a bad log limit.
  History(const JobSpec& spec, const RunOptions& options);
  ~History() override;

  /// Creates the record. A copy of hvdrun that only follows another never calls this.
  void begin();
  /// The job's id, which ranks get as HVDRUN_JOB_ID.
  [[nodiscard]] const std::string& id() const { return first_record_.id; }

  void starting(const protocol::Spawn& spawn, const std::string& host) override;
  void write(const protocol::Output& output, std::optional<int> rank, bool shown) override;
  void end_lines(protocol::ProcessId id, std::optional<int> rank) override;
  void end_attempt();
  /// Call this after an attempt in which the ranks really ran, and did not just wait for mpirun.
  void ranks_have_run();
  void grow_to(int ranks);
  void restarted(int restarts);
  /// Records the outcome, and waits a limited time for the files to be written. Only the first call
  /// has an effect. `stop_signal` is the signal that told the launcher to end the job, or 0.
  void finish(const Outcome& outcome, int stop_signal);

 private:
  record::JobRecord first_record_;
  const record::RecordRoots roots_;
  const record::LogLimits limits_;
  std::optional<Detachment> detachment_;
  std::optional<record::Recorder> recorder_;
  /// What --detach prints: the id, or the process id if there is no record to find the job by.
  std::string handle_;
  std::set<std::string> hosts_;
  int ranks_ = 0;
};

}  // namespace hvdrun::launcher
