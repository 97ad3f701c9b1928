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
    /// With `follows_list`, the most hosts that can ever be listed.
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
    kUnreachable,  ///< The host could not be reached, or was lost.
    kPreempted,    ///< The host is about to be taken away, though it may still answer.
    kRejected,     ///< The host answers, but failed its check.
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
  /// Find out, while the job runs, whether these hosts can reach each other. Answer with
  /// links_tried(), unless the attempt ends first.
  struct TryLinks {
    Lineup lineup;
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
  using Action =
      std::variant<Connect, Disconnect, Check, TryLinks, Announce, Start, Resize, GiveUp>;

  explicit HostSelection(Options options) : options_(std::move(options)) {}

  /// The slots of a host that has not been probed may be a guess.
  void list(const std::vector<discovery::HostSlots>& hosts, TimePoint now);
  void connected(const std::string& name);
  void passed(const std::string& name);
  /// Reports that the host's agent is gone. The first line of `problem` says why, as in "it has
  /// been silent for 25 s".
  void failed(const std::string& name, Fault fault, const std::string& problem, TimePoint now);
  /// Reports that the host's agent has exited on request.
  void disconnected(const std::string& name);

  /// The answer to TryLinks. `problem` is empty if no link was blocked. Otherwise the new hosts in
  /// `blocked` are rejected, or all new hosts if `blocked` names no new host.
  void links_tried(const std::vector<std::pair<std::string, std::string>>& blocked,
                   const std::string& problem, TimePoint now);
  /// Call it if TryLinks gave no result.
  void cancel_trial() { on_trial_.reset(); }

  /// Leaves the host out for as long as the job can do without it. Unless `is_proven`, the job does
  /// not shrink for this: if the host has no replacement, it stays and gets different ranks.
  void suspect(const std::string& name, const std::string& why, bool is_proven, TimePoint now);
  void acquit(const std::string& name);
  /// No attempt starts before `time`.
  void hold_until(TimePoint time, const std::string& why);

  void started(TimePoint now);
  /// The hosts of the last Start cannot run together. `blocked` has the pairs that cannot reach
  /// each other, and `report` describes them. If `blocked` is empty, a host has failed instead.
  void start_failed(const std::vector<std::pair<std::string, std::string>>& blocked,
                    const std::string& report, TimePoint now);
  void attempt_ended();

  /// The hosts that a recent voluntary resize has added. That resize can still be undone.
  [[nodiscard]] std::set<std::string> newcomers(TimePoint now) const;
  /// Undoes the last resize because of `culprits`, which are among newcomers(). The culprits stay
  /// out until they leave the list and return. Call it before attempt_ended() or start_failed().
  void turn_back(const std::set<std::string>& culprits, const std::string& why, TimePoint now);

  [[nodiscard]] std::vector<Action> advance(TimePoint now);
  /// When to call advance() again if nothing happens.
  [[nodiscard]] std::optional<TimePoint> deadline() const { return deadline_; }
  /// A message about the listed hosts that the last attempt had room for but left out. Empty if
  /// there are none.
  [[nodiscard]] std::string describe_unused() const;
  /// Whether the job has a spare, or may run on fewer hosts.
  [[nodiscard]] bool can_lose_a_host() const;
  /// Whether no attempt has started yet, and the first attempt will use this host if no host fails.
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
    int resizes = 0;  ///< How many resizes this host has caused recently.
    TimePoint dialed_at;
    /// Why the host is not connected. Empty if it has not failed since it was last connected.
    std::string problem;
    std::string announced_problem;
    Fault fault = Fault::kUnreachable;
    int failures = 0;
    TimePoint failed_at;
    TimePoint cool_until;
    bool doubtful = false;  ///< It has failed since it last ran ranks.
    std::string suspicion;
    TimePoint suspect_until;
    bool is_proven = false;  ///< See suspect().
    /// Why a resize that added this host failed. If not empty, the job does not resize for this
    /// host again.
    std::string barred_for;
    bool was_blocked = false;  ///< It failed its last trial of links.

    [[nodiscard]] bool is_connected() const { return state >= State::kConnected; }
    [[nodiscard]] bool is_expected() const {
      return state == State::kConnecting && problem.empty();
    }
  };

  /// A change of size that may yet be undone.
  struct Change {
    std::set<std::string> newcomers;
    /// Withdrawn hosts that the job would need again without the newcomers. They stay connected.
    std::set<std::string> reserve;
    /// The attempt after the change has not started yet. It takes no new host besides `newcomers`,
    /// unless it would otherwise have too few.
    bool is_pending = false;
    std::optional<TimePoint> started_at;
  };

  void choose();
  void keep_unproven_suspects(Lineup& best);
  void wait_for_hosts(const Lineup& best);
  void keep_spares();
  void follow_list();
  /// Returns whether the new hosts of `next` have passed a link trial, and requests one if needed.
  bool try_links(const Lineup& next);
  void resize(const Lineup& next);
  void drop_withdrawn();

  template <typename Predicate>
  Lineup lineup_of(Predicate is_candidate);
  void set_lineup(Lineup lineup);
  void connect(const std::string& name);
  void disconnect(const std::string& name);
  void connect_to_all(bool urgent);
  /// Returns whether all hosts of `lineup` have passed their checks, and requests the missing
  /// checks.
  bool check(const Lineup& lineup);
  bool awaits_newcomer(Duration wait_limit);
  void cool_down(Host& host, Duration at_least, TimePoint now) const;

  [[nodiscard]] Demand demand() const;
  [[nodiscard]] bool is_trusted(const Host& host) const;
  [[nodiscard]] std::set<std::string> new_hosts(const Lineup& lineup) const;
  bool is_steady(const Host& host);
  bool is_offered(const Host& host);
  [[nodiscard]] std::string exclusion_reason(const std::string& name) const;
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
  /// The last attempt's lineup. Before the first attempt, the best lineup from the host list.
  Lineup lineup_;
  Lineup proposed_;

  /// Pairs of hosts that cannot reach each other, and the hosts that are left out for that.
  std::set<std::pair<std::string, std::string>> blocked_;
  std::set<std::string> cut_off_;
  std::string blocked_report_;
  TimePoint blocked_at_;

  /// The lineup whose links are being tried, and the last lineup that passed such a trial.
  std::optional<Lineup> on_trial_;
  Lineup linked_;
  Change change_;
  /// How many changes in a row were undone. The job takes no new host before `grow_after_`.
  int changes_undone_ = 0;
  TimePoint grow_after_;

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
