#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"

namespace hvdrun::launcher {

struct FailedAttempt {
  int status = 0;
  /// Where the failure began. Empty if that is not known.
  std::string host;
  /// The last line of the failure report, which is usually the program's own error.
  std::string last_line;
  bool lost_a_host = false;
  /// The attempt's hosts in the order of their ranks, and how long it ran.
  std::vector<std::string> hosts;
  Duration ran{};
  /// The rank that failed first, if that is known.
  std::optional<int> rank;
};

/// Decides from a job's failures whether it restarts, how soon, and whether a host is to blame.
/// No I/O.
class RestartRules {
 public:
  struct Decision {
    bool restart = false;
    Duration pause{};
    /// Why the job ends although it has restarts left.
    std::string refusal;
    /// A host to leave out if possible, and why.
    std::string suspect;
    std::string suspicion;
    /// The suspect host was lost, or has also failed while running different ranks. Otherwise the
    /// fault may lie with a rank and not with the host.
    bool is_proven = false;
    /// An earlier suspect host that is cleared, since its ranks have failed in the same way on
    /// another host.
    std::string acquitted;
  };

  explicit RestartRules(int limit) : limit_(limit) {}

  [[nodiscard]] Decision decide(const FailedAttempt& attempt);
  /// The host that becomes a suspect if it fails once more. Empty if there is none.
  [[nodiscard]] std::string doubted_host() const;
  [[nodiscard]] int restarts() const { return restarts_; }
  [[nodiscard]] bool has_restarts_left() const { return restarts_ < limit_; }

 private:
  /// Failures in a row that began on one host.
  struct Streak {
    std::string host;
    int count = 0;
    int status = 0;
    Duration longest{};
    /// At the last failure: the host's index in the lineup, and the rank that failed.
    std::optional<size_t> place;
    std::optional<int> rank;
    bool is_proven = false;

    /// Whether `attempt` failed in the same way, and about as soon.
    [[nodiscard]] bool resembles(const FailedAttempt& attempt) const;
  };

  void assign_blame(const FailedAttempt& attempt, Decision& decision);

  int limit_;
  int restarts_ = 0;
  int quick_failures_ = 0;
  int equal_failures_ = 0;
  std::string last_line_;
  Streak streak_;
  /// A failure that recurred without its suspect host, and is therefore blamed on the program.
  std::optional<Streak> programs_fault_;
};

}  // namespace hvdrun::launcher
