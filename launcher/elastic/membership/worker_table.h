#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/elastic/membership/host_table.h"
#include "launcher/elastic/membership/slots.h"

namespace hvdrun::elastic {

/// What the launcher can expect of a job's workers. All false until the first worker's request.
struct WorkerTraits {
  /// Workers report when they are training and when they have finished, and ask for their placement
  /// before they need it. New workers can therefore start while the others train.
  bool announce_progress = false;
  /// Workers read their first placement from the environment, so new workers can start only when a
  /// round begins.
  bool start_with_round = false;
  /// Workers allow no gap in the local ranks of a host.
  bool dense_local_ranks = false;

  bool operator==(const WorkerTraits&) const = default;
};

inline constexpr WorkerTraits kOwnWorkers{.announce_progress = true};

struct Worker {
  enum class State { kStarting, kRunning, kWaiting, kLeaving, kKilled };
  Slot slot;
  State state = State::kStarting;
  TimePoint since;
  bool member = false;
  // In this round:
  bool called_init = false;
  bool resumed = false;
  bool finished = false;

  [[nodiscard]] bool gone() const { return state == State::kLeaving || state == State::kKilled; }
  [[nodiscard]] bool waiting() const { return state == State::kWaiting; }
  /// "rank 2 on node1" or "a new worker on node1".
  [[nodiscard]] std::string name() const;
};

/// The workers of an elastic job, and the slots that they fill or might fill. The members are the
/// workers of the latest round that are still in the job.
class WorkerTable {
 public:
  WorkerTable(const Options& options, PendingActions& pending_actions, HostTable& hosts)
      : options_(options), pending_actions_(pending_actions), hosts_(hosts) {}

  /// Null for a worker that is unknown, dismissed or killed.
  Worker* find(int id);
  Worker& at(int id) { return workers_.at(id); }
  [[nodiscard]] const std::map<int, Worker>& all() const { return workers_; }
  /// In the order of their ranks.
  [[nodiscard]] const std::vector<int>& members() const { return members_; }
  [[nodiscard]] std::optional<int> in_slot(const std::string& host, int local_rank) const;
  [[nodiscard]] std::set<std::string> occupied_hosts() const;

  /// Makes the slots' workers the members, and starts those that are missing.
  void fill(std::vector<Slot> slots);
  /// Starts workers in the empty slots, so that they import their libraries while the others train.
  void start_ahead(const WorkerTraits& traits);
  void remove_member(Worker& worker);
  /// Dismisses a worker that is waiting for a place, and kills any other.
  void let_go(Worker& worker);
  void kill(Worker& worker);
  void forget(int id) { workers_.erase(id); }
  void forget_host(const std::string& name);
  /// Removes the non-members that are unwanted or too slow to start, or all non-members if
  /// `closing`. Also kills dismissed workers that are too slow to exit.
  void remove_unwanted(bool closing);

  [[nodiscard]] bool wanted(const Worker& worker) const;
  [[nodiscard]] std::string why_unwanted(const Worker& worker) const;
  /// The empty slots that the job has room for.
  std::vector<Slot> vacancies(const WorkerTraits& traits);
  /// The slots of the wanted workers, members first. The result is cut at the job's maximum size,
  /// which a host that is listed again could otherwise exceed.
  [[nodiscard]] std::vector<Slot> slots_of_wanted(bool waiting_only) const;

 private:
  void start(Slot& slot);

  const Options& options_;
  PendingActions& pending_actions_;
  HostTable& hosts_;
  std::map<int, Worker> workers_;
  std::vector<int> members_;
  int next_id_ = 0;
};

}  // namespace hvdrun::elastic
