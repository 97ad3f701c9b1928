#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/sync/returned_files.h"
#include "launcher/sync/send_progress.h"

namespace hvdrun::sync {

/// Keeps track of what ranks wrote into their copies, and fetches the paths named by --sync-back.
/// Each `id` is a Placed::copy_id.
class Outputs {
 public:
  /// `job` is a unique suffix for the staging folder, which holds fetched files until finish().
  Outputs(const std::string& folder, const std::string& job, std::vector<std::string> paths,
          Announce announce);

  /// An agent has started ranks in the copy. Either written() or lost() follows.
  void used(const Placed& copy, const std::string& host);
  /// Records an agent's report, and returns the paths to fetch from that agent. Of the agents that
  /// share a copy, only the last to report is asked for files.
  Fetch written(const std::string& id, const Written& summary);
  void lost(const std::string& id);

  // For an agent that was asked for files.
  /// Stores the piece. Returns false after an error, when the agent should stop sending.
  bool take(const std::string& id, const Piece& piece);
  /// Ends the transfer. `error` is empty if everything has arrived.
  void returned(const std::string& id, const std::string& error);

  [[nodiscard]] bool awaits_hosts() const;

  struct Ending {
    /// If true, a host that was lost before it reported causes a warning instead of a failure.
    bool may_lose_hosts = false;
    bool some_ran_in_folder = false;
  };
  /// Moves the fetched files into place and tells the user where everything is. Returns an error
  /// message if requested files did not arrive, and otherwise an empty string.
  std::string finish(Ending ending);

 private:
  struct Copy {
    std::string path;
    std::vector<std::string> hosts;
    int agents = 0;                  ///< How many agents have yet to report.
    std::optional<Written> written;  ///< Unset until the last agent has reported.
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
