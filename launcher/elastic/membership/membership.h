#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/elastic/membership/change_log.h"
#include "launcher/elastic/membership/suspects.h"
#include "launcher/job/first_cause.h"

namespace hvdrun::elastic {

/// Decides when a round of an elastic job ends, which workers are in the next, and when the job is
/// over. No I/O: report events to it and then call advance(), and also call advance() at
/// deadline(). Events about a worker or host that it has already removed are ignored.
///
/// A round is a period in which the ranks stay the same, and its workers are the members. It ends
/// when a member is lost or asks for a new placement. The next round begins once all remaining
/// members have asked, and there are enough workers.
class Membership {
 public:
  Membership(Options options, TimePoint now, uint32_t seed);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;

  void hosts_listed(std::vector<std::string> names) { hosts_.list(std::move(names)); }
  /// Call it again when the host's slot count changes.
  void host_ready(const std::string& name, int slots) { hosts_.set_ready(name, slots); }
  void host_failed(const std::string& name, const std::string& why, TimePoint now);
  void host_preempted(const std::string& name) { hosts_.set_preempted(name); }
  void links_checked(const std::vector<Link>& blocked) { suspects_.links_checked(blocked); }

  /// `last_round` is the last round that the worker took part in.
  void asks_for_place(int worker, const WorkerTraits& traits, int last_round, TimePoint now);
  void holds_state(int worker, const WorkerTraits& traits, TimePoint now);
  void committed() { round_.committed = true; }
  void reported(int worker, const contract::Failure& failure, TimePoint now);
  void finished(int worker);
  /// Call it when the workers have been told to stop. They may still need a commit or a new round
  /// to save their work, so the members then stay together, and no worker joins or is evicted.
  void wind_down() { winding_down_ = true; }
  /// `exit.id.index` is the worker's number.
  void exited(protocol::Exit exit, TimePoint now);

  [[nodiscard]] Actions advance(TimePoint now);
  [[nodiscard]] std::optional<TimePoint> deadline() const { return pending_actions_.deadline; }

  [[nodiscard]] const WorkerTable& workers() const { return workers_; }
  /// The number of the last round that began.
  [[nodiscard]] int round() const { return round_.number; }

 private:
  enum class Phase { kStarting, kRunning, kRegrouping, kEnded };

  struct Round {
    int number = 0;
    std::vector<int> workers;  ///< By rank, including lost workers.
    launcher::FirstCause cause;
    bool hands_over = false;  ///< A departing worker stays for this round to pass on the state.
    bool change_asked = false;
    bool lost_member = false;
    bool evicted = false;  ///< A member was evicted because it hung or was cut off.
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
  bool evict_suspects();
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
  PendingActions pending_actions_;
  HostTable hosts_;
  WorkerTable workers_{options_, pending_actions_, hosts_};
  Suspects suspects_{pending_actions_, workers_};
  ChangeLog changes_{pending_actions_};

  Phase phase_ = Phase::kStarting;
  Round round_;
  WorkerTraits traits_;
  bool has_state_ = false;  ///< Training has begun, so there is state to lose.
  bool completed_ = false;
  bool closing_ = false;    ///< A member has exited with its work done, so no round can follow.
  std::string first_exit_;  ///< Describes that member's exit.
  bool winding_down_ = false;
  int fruitless_rounds_ = 0;
  std::optional<TimePoint> short_since_;  ///< Since when the job has had too few slots.
};

}  // namespace hvdrun::elastic
