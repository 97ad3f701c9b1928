#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "base/clock.h"
#include "launcher/hosts/lineup.h"

namespace hvdrun::launcher {

/// Decides which hosts are connected to and checked, which of them run each attempt of a job, how
/// long the job waits for hosts, and when it changes its size. Events and the time go in, and
/// actions come out of advance(). No I/O.
///
///     choosing ── Start ─► starting ── started() ─► running ── attempt_ended() ─► choosing
///                             └── start_failed() ─► choosing
class HostSelection {
 public:
  struct Options {
    /// An empty demand stands for all listed hosts.
    Demand demand;
    /// Hosts come and go, and the job changes its size to follow them.
    bool follows_list = false;
    /// Such a list never gets longer than this.
    size_t longest_list = SIZE_MAX;
    /// Whether spares stay connected while the job runs.
    bool keeps_spares = false;
    /// How long a job with too few hosts waits for more, and the flag that sets this.
    Duration wait_limit{};
    std::string wait_flag;
    /// The range of pauses before a host that has failed is tried again.
    Duration shortest_cooldown = std::chrono::seconds(1);
    Duration longest_cooldown = std::chrono::hours(1);
  };

  enum class Fault {
    kUnreachable,  ///< It could not be reached, or was lost.
    kPreempted,    ///< It is about to go, though it may still answer.
    kRejected,     ///< It answers, but failed its check.
  };

  struct Connect {
    std::string host;
  };
  struct Disconnect {
    std::string host;
  };
  /// Find out whether the host is fit to run ranks. Answer with passed() or failed().
  struct Check {
    std::string host;
  };
  struct Announce {
    std::string text;
  };
  struct Start {
    Lineup lineup;
  };
  /// End the running attempt, so that the next can have other hosts.
  struct Resize {
    std::string reason;
  };
  /// The job has too few hosts. The report is empty if no listed host is at fault.
  struct GiveUp {
    std::string report;
  };
  using Action = std::variant<Connect, Disconnect, Check, Announce, Start, Resize, GiveUp>;

  explicit HostSelection(Options options) : options_(std::move(options)) {}

  /// The slots of a host that has not been probed may be a guess.
  void list(const std::vector<discovery::HostSlots>& hosts, TimePoint now);
  void connected(const std::string& name);
  void passed(const std::string& name);
  /// The host has no agent any more. The first line of `problem` says why, as in "it has been
  /// silent for 25 s".
  void failed(const std::string& name, Fault fault, const std::string& problem, TimePoint now);
  /// Its agent has ended because it was told to.
  void disconnected(const std::string& name);

  /// Leaves the host out for as long as the job can do without it.
  void suspect(const std::string& name, const std::string& why, TimePoint now);
  void acquit(const std::string& name);
  /// No attempt starts before `time`.
  void hold_until(TimePoint time, const std::string& why);

  void started(TimePoint now);
  /// The hosts of the last Start cannot run together. `blocked` has those that cannot reach each
  /// other, and `report` describes that. Without any, a host has failed.
  void start_failed(const std::vector<std::pair<std::string, std::string>>& blocked,
                    const std::string& report, TimePoint now);
  void attempt_ended();

  [[nodiscard]] std::vector<Action> advance(TimePoint now);
  /// When to call advance() again if nothing happens.
  [[nodiscard]] std::optional<TimePoint> deadline() const { return deadline_; }
  /// The job has a spare, or may run on fewer hosts.
  [[nodiscard]] bool can_lose_a_host() const;
  /// The host is among those that the job would begin with if all were well, and it has not begun.
  [[nodiscard]] bool is_first_choice(const std::string& name) const {
    return !has_run_ && has_host(lineup_, name);
  }

 private:
  enum class Phase { kChoosing, kStarting, kRunning, kResizing, kEnded };
  enum class State { kAbsent, kConnecting, kConnected, kChecking, kPassed };

  struct Host {
    State state = State::kAbsent;
    int slots = 0;
    int ranks = 0;  ///< In `lineup_`.
    bool listed = false;
    TimePoint listing_changed_at;
    int resizes = 0;  ///< How many it has caused lately.
    TimePoint dialed_at;
    /// Why it is not connected. Empty if it has not failed since it last was.
    std::string problem;
    std::string announced_problem;
    Fault fault = Fault::kUnreachable;
    int failures = 0;
    TimePoint failed_at;
    TimePoint cool_until;
    bool doubtful = false;  ///< It has failed since it last ran ranks.
    std::string suspicion;
    TimePoint suspect_until;

    [[nodiscard]] bool is_connected() const { return state >= State::kConnected; }
    [[nodiscard]] bool is_expected() const {
      return state == State::kConnecting && problem.empty();
    }
  };

  void choose();
  void wait_for_hosts(const Lineup& best);
  void keep_spares();
  void follow_list();
  void drop_withdrawn();

  template <typename Predicate>
  Lineup lineup_of(Predicate is_candidate);
  void set_lineup(Lineup lineup);
  void connect(const std::string& name);
  void disconnect(const std::string& name);
  void connect_to_all(bool urgent);
  /// Asks for the checks that are missing, and says whether all hosts have passed.
  bool check(const Lineup& lineup);
  bool awaits_newcomer(Duration patience);
  void cool_down(Host& host, Duration at_least, TimePoint now) const;

  [[nodiscard]] Demand demand() const;
  bool is_steady(const Host& host);
  bool is_offered(const Host& host);
  [[nodiscard]] std::string objection(const std::string& name) const;
  [[nodiscard]] std::string describe_shortage(const Lineup& best) const;
  [[nodiscard]] std::string describe_problems() const;
  /// Whether `time` has come. If not, deadline() will be no later.
  bool due(TimePoint time);

  Options options_;
  Phase phase_ = Phase::kChoosing;
  bool has_list_ = false;
  bool has_run_ = false;
  std::vector<std::string> listed_;
  std::map<std::string, Host> hosts_;
  /// That of the last attempt, or before the first attempt the one that the list suggests.
  Lineup lineup_;
  Lineup proposed_;

  /// Pairs of hosts that cannot reach each other, and the hosts that are left out for that.
  std::set<std::pair<std::string, std::string>> blocked_;
  std::set<std::string> cut_off_;
  std::string blocked_report_;
  TimePoint blocked_at_;

  std::optional<TimePoint> short_since_;
  TimePoint next_reminder_;
  TimePoint hold_until_;
  std::string hold_reason_;
  bool warned_of_withdrawal_ = false;

  TimePoint now_;
  std::optional<TimePoint> deadline_;
  std::vector<Action> actions_;
};

}  // namespace hvdrun::launcher
