#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/sync/returned_files.h"
#include "launcher/sync/send_progress.h"

namespace hvdrun::sync {

/// Keeps track of what ranks wrote into their copies, and brings back the paths that the user
/// named. Copies go by Placed::copy_id.
class Outputs {
 public:
  /// `job` makes the name of the folder in which files wait unique.
  Outputs(const std::string& folder, const std::string& job, std::vector<std::string> paths,
          Announce announce);

  /// An agent has started ranks in the copy. Either written() or lost() follows.
  void used(const Placed& copy, const std::string& host);
  /// Of the agents that share a copy, only the last is asked for files.
  Fetch written(const std::string& id, const Written& summary);
  void lost(const std::string& id);

  // For an agent that was asked for files.
  /// False if no more can be taken.
  bool take(const std::string& id, const Piece& piece);
  /// `error` is empty if all has come.
  void returned(const std::string& id, const std::string& error);

  [[nodiscard]] bool awaits_hosts() const;

  struct Ending {
    /// A host that was gone by the end is then only warned of.
    bool may_lose_hosts = false;
    bool some_ran_in_folder = false;
  };
  /// Puts the files in place and tells the user where everything is. Returns why some that were
  /// asked for have not come, or nothing.
  std::string finish(Ending ending);

 private:
  struct Copy {
    std::string path;
    std::vector<std::string> hosts;
    int agents = 0;                  ///< Those that have yet to report.
    std::optional<Written> written;  ///< Nothing until the last of them has.
    std::optional<ReturnedFiles> files;
    std::string error;
  };

  void open_waiting_folder() const;
  void say_where() const;
  void put_in_place(const std::vector<ReturnedFiles*>& sources, bool some_ran_in_folder);

  std::string folder_;
  std::string waiting_folder_;
  std::vector<std::string> paths_;
  Announce announce_;
  std::map<std::string, Copy> copies_;
  std::vector<std::string> ids_;  ///< In the order of their first use.
  int fetching_ = 0;
  uint64_t fetched_bytes_ = 0;
  TimePoint next_progress_;
};

}  // namespace hvdrun::sync
