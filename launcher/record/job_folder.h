#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/record/job_record.h"

namespace hvdrun::record {

/// The parent folders of this user's job folders.
struct RecordRoots {
  /// Under XDG_STATE_HOME or the home folder. Empty if neither is set.
  std::string usual;
  /// The home folder, which is never created, if `usual` is under it. Otherwise empty.
  std::string base;
  /// Under TMPDIR, for a detached job that cannot use `usual`.
  std::string fallback;

  static RecordRoots from(const std::map<std::string, std::string>& environment);
};

enum class JobState {
  kRunning,
  kEnded,
  kKilled,    ///< Its launcher is gone, and has left no status.
  kRebooted,  ///< Like kKilled, because this machine was restarted.
  kSilent,    ///< Its launcher is on another machine, and has stopped giving heartbeats.
};

/// Asks a launcher on another machine to stop. The value is stored as the heartbeat file's size.
enum class StopRequest { kNone = 0, kStop = 1, kKill = 2 };

inline constexpr auto kHeartbeatInterval = std::chrono::seconds(2);

struct FoundJob;

/// The files of one job: its record, its heartbeat, and the segments of its log.
class JobFolder {
 public:
  explicit JobFolder(std::string path) : path_(std::move(path)) {}

  /// Creates the folder under `root` with its first record, for this user alone. Throws Error.
  static JobFolder create(const std::string& root, const JobRecord& record);
  /// The jobs' folders under `root`. None if another user owns it.
  static std::vector<JobFolder> list(const std::string& root);

  /// Replaces the record. On a full disk, the new record is shortened to fit in the old file.
  void save(const JobRecord& record) const;
  /// Touches the heartbeat file to show that the launcher is alive, and returns any stop request.
  [[nodiscard]] StopRequest beat() const;
  /// Leaves a stop request for the launcher's next beat(). Throws Error.
  void request(StopRequest request) const;

  /// Returns nothing if there is no whole record. Throws NewerFormat.
  [[nodiscard]] std::optional<FoundJob> read() const;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string id() const { return path_.substr(path_.rfind('/') + 1); }
  [[nodiscard]] std::string segment_path(int64_t number) const;
  /// The numbers of the log's segments, ascending.
  [[nodiscard]] std::vector<int64_t> segments() const;
  /// Ignores errors, since another launcher may be removing the folder too.
  void remove() const;

 private:
  [[nodiscard]] std::optional<JobRecord> read_record() const;

  std::string path_;
};

struct FoundJob {
  JobFolder folder;
  JobRecord record;
  JobState state = JobState::kRunning;
  double last_seen = 0;  ///< When the job ended, or else its last heartbeat.
};

/// Creates `roots.usual` if need be, but never a home folder. Throws Error.
void create_usual_root(const RecordRoots& roots);

/// Describes a job whose launcher left no exit status, as in "its launcher, process 7 on login1,
/// was killed".
std::string describe_loss(const FoundJob& job);

}  // namespace hvdrun::record
