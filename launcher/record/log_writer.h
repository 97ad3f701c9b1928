#pragma once

#include <string>

#include "base/fd.h"
#include "launcher/record/job_folder.h"

namespace hvdrun::record {

/// Writes a job's log as numbered segments. To stay within its limit it removes the oldest segment
/// other than the first, so the start and the end of the output are kept. Its calls block on disk
/// I/O.
class LogWriter {
 public:
  /// The largest batch that add() accepts, in bytes.
  static constexpr size_t kLongestBatch = 100 << 10;

  /// `limit` is in bytes, and at least 1 MiB.
  LogWriter(JobFolder folder, uint64_t limit);

  /// `batch` must consist of whole frames. Call it only if is_flushed().
  void add(std::string batch);
  /// Returns false, with errno set, if the disk did not take everything. The next call goes on
  /// where this one stopped, so a full disk leaves no broken entry in the middle of a segment.
  bool flush();
  [[nodiscard]] bool is_flushed() const { return unwritten_.empty(); }
  /// Makes what was written visible to other clients of a file server.
  void publish();

 private:
  bool open_segment();

  JobFolder folder_;
  uint64_t segment_limit_;
  int64_t segment_ = 0;
  uint64_t segment_bytes_ = 0;
  Fd file_;
  std::string unwritten_;
};

}  // namespace hvdrun::record
