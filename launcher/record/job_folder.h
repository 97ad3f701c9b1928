#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/record/job_record.h"

namespace hvdrun::record {

/// The folders that hold a folder for each job of this user.
struct Places {
  /// Under XDG_STATE_HOME or the home folder. Empty if neither is set.
  std::string usual;
  /// The folder under which `usual` may be created.
  std::string base;
  /// Under TMPDIR, for a detached job that cannot use the other.
  std::string fallback;

  static Places from(const std::map<std::string, std::string>& environment);
};

enum class JobState {
  kRunning,
  kEnded,
  kKilled,    ///< Its launcher is gone, and has left no status.
  kRebooted,  ///< The same, because this machine was restarted.
  kSilent,    ///< Its launcher is on another machine, and has stopped giving heartbeats.
};

/// How a launcher on another machine is asked to stop. It is the size of the heartbeat file.
enum class StopRequest { kNone = 0, kStop = 1, kKill = 2 };

inline constexpr auto kHeartbeatInterval = std::chrono::seconds(2);

struct FoundJob;

/// The files of one job: its record, its heartbeat, and the segments of its log.
class JobFolder {
 public:
  explicit JobFolder(std::string path) : path_(std::move(path)) {}

  /// Creates the folder under `place` with its first record, for this user alone. Throws Error.
  static JobFolder create(const std::string& place, const JobRecord& record);
  /// The jobs' folders under `place`. None if another user owns it.
  static std::vector<JobFolder> list(const std::string& place);

  /// Replaces the record. On a full disk it is shortened to fit the room of the one before.
  void save(const JobRecord& record) const;
  /// Shows other machines that the launcher lives, and returns what they ask of it.
  [[nodiscard]] StopRequest beat() const;
  /// Throws Error.
  void request(StopRequest request) const;

  /// Returns nothing if there is no whole record. Throws NewerFormat.
  [[nodiscard]] std::optional<FoundJob> read() const;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string id() const { return path_.substr(path_.rfind('/') + 1); }
  [[nodiscard]] std::string segment_path(int64_t number) const;
  /// The numbers of the log's segments, ascending.
  [[nodiscard]] std::vector<int64_t> segments() const;
  /// Does nothing about errors, as another launcher may be removing it too.
  void remove() const;

 private:
  [[nodiscard]] std::optional<JobRecord> read_record() const;

  std::string path_;
};

struct FoundJob {
  JobFolder folder;
  JobRecord record;
  JobState state = JobState::kRunning;
  double last_seen = 0;  ///< The time of its end, or else of its last heartbeat.
};

/// Creates `places.usual` if need be, but never a home folder. Throws Error.
void create_usual_place(const Places& places);

/// Such as "its launcher, process 7 on login1, was killed". For a state without a status.
std::string describe_loss(const FoundJob& job);

}  // namespace hvdrun::record
