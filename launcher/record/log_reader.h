#pragma once

#include <vector>

#include "launcher/record/job_folder.h"
#include "launcher/record/log_entry.h"

namespace hvdrun::record {

/// Reads a job's log in order, while the launcher may be adding and removing segments. It takes no
/// lock, so it cannot hold up the job.
class LogReader {
 public:
  explicit LogReader(JobFolder folder) : folder_(std::move(folder)) {}

  /// Returns the next entries, or none if there are no more at present. A torn or damaged end of a
  /// segment is skipped once a later segment exists. Throws NewerFormat, and Error if a segment
  /// cannot be read.
  std::vector<LogEntry> read();

 private:
  std::vector<LogEntry> read_segment();

  JobFolder folder_;
  int64_t segment_ = 0;
  uint64_t offset_ = 0;  ///< Of the first byte that is not part of an entry already returned.
};

}  // namespace hvdrun::record
