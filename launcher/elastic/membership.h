#pragma once

#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "launcher/elastic/actions.h"
#include "launcher/elastic/seating.h"
#include "launcher/spec/elastic_options.h"

namespace hvdrun::elastic {

/// Horovod's workers read their first rank from the environment, need local ranks without gaps, and
/// announce nothing.
enum class Runtime { kUnknown, kOwn, kHorovod };

/// How a worker ended.
struct Ending {
  int status = 0;
  std::string how;            ///< "was killed by SIGKILL"
  std::string details;        ///< More lines for the report, should this end the job.
  bool from_outside = false;  ///< It was killed, rather than failed by itself.
};

/// Decides which workers make up an elastic job. No I/O: tell it of events, and then call
/// advance(), as also at deadline(). Events about a worker or host that it has let go are ignored.
///
/// A round ends when a member is lost, or asks for a new place. The next begins once all members
/// that are left have asked, and there are enough workers.
class Membership {
 public:
  Membership(Options options, TimePoint now, uint32_t seed);

  void hosts_listed(std::vector<std::string> names);
  /// Also when its number of slots changes.
  void host_ready(const std::string& name, int slots);
  void host_failed(const std::string& name, const std::string& why, TimePoint now);
  void host_preempted(const std::string& name);

  /// `last_round` is the last that the worker had a place in.
  void asks_for_place(int worker, Runtime runtime, int last_round, TimePoint now);
  void holds_state(int worker, Runtime runtime, TimePoint now);
  void committed() { round_.committed = true; }
  void met_error(int worker, const std::string& text, bool unreachable);
  void finished(int worker);
  void exited(int worker, const Ending& ending, TimePoint now);

  [[nodiscard]] Actions advance(TimePoint now);
  [[nodiscard]] std::optional<TimePoint> deadline() const { return deadline_; }

  /// The workers of the last round that are left, in the order of their ranks.
  [[nodiscard]] const std::vector<int>& members() const { return members_; }
  [[nodiscard]] std::optional<int> worker_in(const std::string& host, int local_rank) const;

 private:
  enum class Phase { kStarting, kRunning, kRegrouping, kEnded };

  struct Host {
    enum class State { kAbsent, kConnecting, kReady };
    State state = State::kAbsent;
    bool listed = false;
    bool preempted = false;
    int slots = 0;
    int failures = 0;
    TimePoint usable_from;  ///< Until then nothing new starts there.
  };

  struct Worker {
    enum class State { kStarting, kRunning, kWaiting, kLeaving, kKilled };
    Seat seat;
    State state = State::kStarting;
    TimePoint since;
    bool member = false;
    // In this round:
    bool resumed = false;
    bool finished = false;
    std::string unreachable;

    [[nodiscard]] bool gone() const { return state >= State::kLeaving; }
  };

  /// What is known of the current round.
  struct Round {
    int number = 0;
    bool hands_over = false;  ///< A worker that is to leave stays for its state's sake.
    bool change_asked = false;
    bool lost_member = false;
    bool committed = false;
    bool judged = false;
    std::string error;
    std::optional<EndJob> first_failure;
    std::optional<TimePoint> awaiting_members;
  };

  // membership.cc: events, and the care of single hosts and workers.
  Worker* find(int worker);
  void lose(Worker& worker, const Ending& ending, const std::string& news);
  void let_go(Worker& worker);
  void kill(Worker& worker);
  Duration cool_down(Host& host);
  void tend_hosts();
  void tend_workers();
  [[nodiscard]] bool wanted(const Worker& worker) const;
  [[nodiscard]] std::string why_unwanted(const Worker& worker) const;
  [[nodiscard]] static std::string name_of(const Worker& worker);

  // membership_rounds.cc
  void try_to_start();
  void watch_round();
  void regroup();
  bool await_members();
  bool judge_round();
  void close_gaps();
  void await_slots(int have, int need);
  void begin_round(std::vector<Seat> seats);
  void end_round(const std::string& reason);
  void start_ahead();
  void start(Seat& seat);
  std::vector<Seat> vacancies();
  [[nodiscard]] std::vector<Seat> seats_of_wanted(bool waiting_only) const;
  [[nodiscard]] bool a_wanted_member_holds_state() const;
  void note(const std::string& change);
  void tell_changes(const std::string& result);
  void tell_new_size();
  void end_job(int status, const std::string& report);
  void end_after_failure(const std::string& why);
  /// Whether the time has come. If not, it becomes a deadline.
  bool due(TimePoint time);

  const Options options_;
  std::minstd_rand random_;
  TimePoint now_;
  std::optional<TimePoint> deadline_;
  Actions actions_;

  std::vector<std::string> listed_;
  std::map<std::string, Host> hosts_;
  std::map<int, Worker> workers_;
  std::vector<int> members_;
  int next_worker_ = 0;

  Phase phase_ = Phase::kStarting;
  Round round_;
  Runtime runtime_ = Runtime::kUnknown;
  bool has_state_ = false;  ///< Training has begun, so there is something to lose.
  bool completed_ = false;
  bool closing_ = false;  ///< A member has exited with its work done, so no round can follow.
  int fruitless_rounds_ = 0;

  std::vector<std::string> changes_;  ///< For the next line.
  std::optional<TimePoint> paused_since_;
  std::optional<TimePoint> short_since_;  ///< Of slots.
  TimePoint next_reminder_;
};

}  // namespace hvdrun::elastic
