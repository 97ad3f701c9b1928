#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "discovery/hostfile/host.h"
#include "launcher/join/messages.h"

namespace hvdrun::launcher {

/// The copies that have joined a job, the leader among them. No I/O.
class JoinedNodes {
 public:
  JoinedNodes(JoinOptions options, Hello leader);

  /// Returns the copy's host name in the job. Throws InputError if the copy conflicts with the
  /// others, or the job is full.
  std::string add(Hello hello);
  void remove(const std::string& name) { present_.erase(name); }

  [[nodiscard]] int size() const { return static_cast<int>(present_.size()); }
  [[nodiscard]] const std::string& leader() const { return leader_; }
  [[nodiscard]] const protocol::Setup& setup_of(const std::string& name) const {
    return known_.at(name).setup;
  }
  /// The leader first, then by node rank and name, after --include and --exclude. Throws
  /// InputError.
  [[nodiscard]] std::vector<discovery::Host> hosts() const;
  /// Says which copies the job lacks, as in "node ranks 2, 3".
  [[nodiscard]] std::string describe_missing() const;

 private:
  void require_fit(const Hello& hello) const;

  JoinOptions options_;
  std::string leader_;
  /// Includes the copies that have left, so that --include may still name them.
  std::map<std::string, Hello> known_;
  std::set<std::string> present_;
};

}  // namespace hvdrun::launcher
