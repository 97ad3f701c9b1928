#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "launcher/record/launcher_process.h"

/// What a job leaves on disk. docs/daily-work.md describes the files.
namespace hvdrun::record {

inline constexpr int kRecordVersion = 1;

/// Thrown for a record or log that a newer version of hvdrun wrote.
class NewerFormat : public Error {
 public:
  NewerFormat(const std::string& path, int64_t version, int known);
};

/// Times are seconds since 1970.
struct JobRecord {
  std::string id;
  std::string name;
  std::vector<std::string> command;  ///< See masked_command().
  std::string directory;
  /// Every host that has run a rank. Until one has, the hosts that were asked for.
  std::vector<std::string> hosts;
  int ranks = 0;  ///< The most that the job has had.
  int restarts = 0;
  bool detached = false;
  LauncherProcess launcher;

  double launched = 0;
  std::optional<double> started;  ///< When the first rank was started.
  std::optional<double> ended;
  int status = 0;        ///< Valid once the job has ended.
  bool stopped = false;  ///< A signal to the launcher ended the job.
  std::string failure;   ///< The launcher's final report, without the "hvdrun: " prefix.

  /// How the job's flags asked for its lines to be shown.
  bool prefix = true;
  bool timestamps = false;
  /// The size of all text sent to the log, including what was dropped. Valid once the job has
  /// ended.
  uint64_t output_bytes = 0;
  std::string log_error;  ///< Why the log cannot be written at present.
};

/// Sixteen random hexadecimal digits. The first is a letter, so no prefix reads as a process id.
std::string make_job_id();
bool is_job_id(std::string_view word);

std::string encode_record(const JobRecord& record);
/// Returns nothing for text that is not a whole record. Throws NewerFormat, which names `path`.
std::optional<JobRecord> decode_record(const std::string& text, const std::string& path);

}  // namespace hvdrun::record
