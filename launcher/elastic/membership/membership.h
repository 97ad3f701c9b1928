#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/elastic/membership/change_log.h"
#include "launcher/elastic/membership/suspects.h"
#include "launcher/job/first_cause.h"

namespace hvdrun::elastic {

/// Decides when a round of an elastic job ends, who is in the next, and when the job is over. No
/// I/O: tell it of events, and then call advance(), as also at deadline(). Events about a worker or
/// host that it has let go are ignored.
///
/// A round ends when a member is lost, or asks for a new place. The next begins once all members
/// that are left have asked, and there are enough workers.
class Membership {
 public:
  Membership(Options options, TimePoint now, uint32_t seed);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;

  void hosts_listed(std::vector<std::string> names) { hosts_.list(std::move(names)); }
  /// Also when its number of slots changes.
  void host_ready(const std::string& name, int slots) { hosts_.set_ready(name, slots); }
  void host_failed(const std::string& name, const std::string& why, TimePoint now);
  void host_preempted(const std::string& name) { hosts_.set_preempted(name); }
  void links_checked(const std::vector<Link>& blocked) { suspects_.links_checked(blocked); }

  /// `last_round` is the last that the worker had a place in.
  void asks_for_place(int worker, const WorkerTraits& traits, int last_round, TimePoint now);
  void holds_state(int worker, const WorkerTraits& traits, TimePoint now);
  void committed() { round_.committed = true; }
  void reported(int worker, const contract::Failure& failure, TimePoint now);
  void finished(int worker);
  /// The workers have been told to stop, and may need a commit or a new round to save their work.
  /// From now on the members stay together, and nobody joins or is sent away.
  void wind_down() { winding_down_ = true; }
  /// The index of `exit.id` is the worker.
  void exited(protocol::Exit exit, TimePoint now);

  [[nodiscard]] Actions advance(TimePoint now);
  [[nodiscard]] std::optional<TimePoint> deadline() const { return agenda_.deadline; }

  [[nodiscard]] const WorkerTable& workers() const { return workers_; }
  /// The number of the last round that began.
  [[nodiscard]] int round() const { return round_.number; }

 private:
  enum class Phase { kStarting, kRunning, kRegrouping, kEnded };

  struct Round {
    int number = 0;
    std::vector<int> workers;  ///< By rank, those that were lost included.
    launcher::FirstCause cause;
    bool hands_over = false;  ///< A worker that is to leave stays for its state's sake.
    bool change_asked = false;
    bool lost_member = false;
    bool evicted = false;  ///< A member was sent away for holding the others up.
    bool committed = false;
    bool counted = false;
    std::string error;
    std::optional<TimePoint> awaiting_since;
  };

  Worker* find_member(int worker);
  /// A `status` other than 0 counts as the worker's failure.
  void lose(Worker& worker, int status, const std::string& news);

  void try_to_start();
  void watch_round();
  void regroup();
  void regroup_to_save();
  bool judge_suspects();
  bool await_members();
  void await(const std::vector<int>& missing, std::string_view deed);
  void evict(int worker, std::string_view news);
  bool waited_past_stall_limit();
  bool count_fruitless_round();
  void close_gaps();
  void await_slots(int have, int need);
  void begin_round(std::vector<Slot> slots);
  void end_round(const std::string& reason, bool ranks_go_on = false);
  [[nodiscard]] bool a_wanted_member_holds_state();
  void tell_new_size();
  void end_job(int status, const std::string& report);
  void end_after_failure(const std::string& why);

  const Options options_;
  Agenda agenda_;
  HostTable hosts_;
  WorkerTable workers_{options_, agenda_, hosts_};
  Suspects suspects_{agenda_, workers_};
  ChangeLog changes_{agenda_};

  Phase phase_ = Phase::kStarting;
  Round round_;
  WorkerTraits traits_;
  bool has_state_ = false;  ///< Training has begun, so there is something to lose.
  bool completed_ = false;
  bool closing_ = false;    ///< A member has exited with its work done, so no round can follow.
  std::string first_exit_;  ///< Says which member that was.
  bool winding_down_ = false;
  int fruitless_rounds_ = 0;
  std::optional<TimePoint> short_since_;  ///< Of slots.
};

}  // namespace hvdrun::elastic
