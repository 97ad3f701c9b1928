#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "launcher/record/job_folder.h"
#include "launcher/record/log_entry.h"

namespace hvdrun::record {

struct LogLimits {
  uint64_t job_bytes = uint64_t{128} << 20;  ///< 0 keeps no log.
  uint64_t total_bytes = uint64_t{1} << 30;

  /// Reads HVDRUN_JOB_LOG_SIZE and HVDRUN_ALL_LOGS_SIZE. Throws InputError.
  static LogLimits from(const std::map<std::string, std::string>& environment);
};

/// Writes the record and the log of this process's job. Its own thread does all the I/O, so a disk
/// that is full, slow or gone never holds up the job: output waits in a bounded queue, whose oldest
/// part is dropped on overflow. If another machine asks the job to stop, that thread signals this
/// process. Thread-safe.
class Recorder {
 public:
  /// Fills in the record's `launcher` and `launched` fields.
  Recorder(JobRecord record, RecordRoots roots, LogLimits limits);
  /// Does not wait for the disk. Call finish() first.
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  [[nodiscard]] const std::string& id() const { return id_; }

  struct Placement {
    bool found = false;
    std::string problem;  ///< Why the record is not in the usual place. Empty if it is.
  };
  /// Waits some seconds at most for the first record to be written.
  Placement await_placement();

  void log(LogEntry::Kind kind, const LogSource& source = {}, std::string_view text = {});
  void update(const std::function<void(JobRecord&)>& change);
  /// Saves the job's end, and waits for as long as the disk makes progress. Later calls do nothing.
  void finish(int status, bool stopped, const std::string& failure);

 private:
  class Worker;
  std::string id_;
  std::shared_ptr<Worker> worker_;
  std::thread thread_;
};

}  // namespace hvdrun::record
