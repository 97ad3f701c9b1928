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
  /// The last line of the failure block, which is usually the program's own error.
  std::string last_line;
  bool lost_a_host = false;
  /// The hosts that it ran on in the order of their ranks, and for how long.
  std::vector<std::string> hosts;
  Duration ran{};
  /// The rank that failed first, if that is known.
  std::optional<int> rank;
};

/// Decides from a job's failures whether it restarts, how soon, and whether a host is to blame.
/// No I/O.
class RestartRules {
 public:
  struct Verdict {
    bool restart = false;
    Duration pause{};
    /// Why the job ends although it has restarts left.
    std::string refusal;
    /// A host to do without if possible, and why.
    std::string suspect;
    std::string suspicion;
    /// The suspect was lost, or has failed with other ranks too. Otherwise the fault may be a
    /// rank's.
    bool is_proven = false;
    /// An earlier suspect, whose ranks have failed in the same way on another host.
    std::string acquitted;
  };

  explicit RestartRules(int limit) : limit_(limit) {}

  [[nodiscard]] Verdict judge(const FailedAttempt& attempt);
  /// The host that one more failure there would make a suspect. Empty if there is none.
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
    /// The host's place among the hosts, and the rank that failed, at the last failure.
    std::optional<size_t> place;
    std::optional<int> rank;
    bool is_proven = false;

    /// Whether `attempt` failed in the same way, and about as soon.
    [[nodiscard]] bool resembles(const FailedAttempt& attempt) const;
  };

  void assign_blame(const FailedAttempt& attempt, Verdict& verdict);

  int limit_;
  int restarts_ = 0;
  int quick_failures_ = 0;
  int equal_failures_ = 0;
  std::string last_line_;
  Streak streak_;
  /// A kind of failure that has stayed when its host was left out.
  std::optional<Streak> programs_fault_;
};

}  // namespace hvdrun::launcher
