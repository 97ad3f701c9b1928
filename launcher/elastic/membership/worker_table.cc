#include "launcher/elastic/membership/worker_table.h"

#include "base/format.h"

namespace hvdrun::elastic {
namespace {

// For a dismissed worker's exit handlers.
constexpr Duration kTimeToLeave = std::chrono::seconds(30);

}  // namespace

std::string Worker::name() const {
  return member ? sformat("rank {} on {}", slot.place.rank, slot.host)
                : "a new worker on " + slot.host;
}

Worker* WorkerTable::find(int id) {
  const auto found = workers_.find(id);
  return found != workers_.end() && !found->second.gone() ? &found->second : nullptr;
}

std::optional<int> WorkerTable::in_slot(const std::string& host, int local_rank) const {
  for (const auto& [id, worker] : workers_) {
    if (worker.slot.host == host && worker.slot.local_rank == local_rank) return id;
  }
  return std::nullopt;
}

std::set<std::string> WorkerTable::occupied_hosts() const {
  std::set<std::string> names;
  for (const auto& [id, worker] : workers_) names.insert(worker.slot.host);
  return names;
}

void WorkerTable::fill(std::vector<Slot> slots) {
  members_.clear();
  for (Slot& slot : slots) {
    if (slot.worker) {
      pending_actions_.add(Assign{*slot.worker, slot.place});
    } else {
      start(slot);
    }
    workers_[*slot.worker] = {slot, Worker::State::kRunning, pending_actions_.now, true};
    members_.push_back(*slot.worker);
  }
}

void WorkerTable::start_ahead(const WorkerTraits& traits) {
  const std::vector<Slot> empty = vacancies(traits);
  if (empty.empty()) return;
  std::vector<Slot> slots = slots_of_wanted(false);
  slots.insert(slots.end(), empty.begin(), empty.end());
  for (Slot& slot : assign_ranks(std::move(slots))) {
    if (!slot.worker) start(slot);
  }
}

void WorkerTable::start(Slot& slot) {
  slot.worker = next_id_++;
  workers_[*slot.worker] = {.slot = slot, .since = pending_actions_.now};
  pending_actions_.add(Start{*slot.worker, slot.host, slot.place});
}

void WorkerTable::remove_member(Worker& worker) {
  worker.member = false;
  std::erase(members_, worker.slot.worker);
}

void WorkerTable::let_go(Worker& worker) {
  remove_member(worker);
  if (!worker.waiting()) return kill(worker);
  worker.state = Worker::State::kLeaving;
  worker.since = pending_actions_.now;
  pending_actions_.add(Dismiss{*worker.slot.worker});
}

void WorkerTable::kill(Worker& worker) {
  worker.state = Worker::State::kKilled;
  pending_actions_.add(Kill{*worker.slot.worker});
}

void WorkerTable::forget_host(const std::string& name) {
  std::erase_if(workers_, [&](const auto& entry) { return entry.second.slot.host == name; });
}

void WorkerTable::remove_unwanted(bool closing) {
  for (auto& [id, worker] : workers_) {
    if (worker.state == Worker::State::kLeaving &&
        pending_actions_.due(worker.since + kTimeToLeave)) {
      kill(worker);
    }
    if (worker.member || worker.gone()) continue;
    if (closing || !wanted(worker)) {
      let_go(worker);
    } else if (worker.state == Worker::State::kStarting &&
               pending_actions_.due(worker.since + options_.timeout)) {
      hosts_.cool_down(worker.slot.host);
      pending_actions_.add(Announce{sformat("{} did not call init() within {:g} s", worker.name(),
                                            to_seconds(options_.timeout))});
      kill(worker);
    }
  }
}

bool WorkerTable::wanted(const Worker& worker) const {
  return !worker.gone() && hosts_.exclusion_reason(worker.slot.host).empty() &&
         worker.slot.local_rank < hosts_.slots(worker.slot.host);
}

std::string WorkerTable::why_unwanted(const Worker& worker) const {
  const std::string reason = hosts_.exclusion_reason(worker.slot.host);
  return reason.empty() ? worker.name() + " left: its slot is no longer listed"
                        : sformat("{} left: {}", worker.slot.host, reason);
}

std::vector<Slot> WorkerTable::vacancies(const WorkerTraits& traits) {
  int room = options_.max_size;
  std::map<std::pair<std::string, int>, const Worker*> taken;
  for (const auto& [id, worker] : workers_) {
    taken[{worker.slot.host, worker.slot.local_rank}] = &worker;
    if (wanted(worker)) --room;
  }
  std::vector<Slot> slots;
  for (const std::string& name : hosts_.usable()) {
    for (int index = 0; index < hosts_.slots(name) && std::ssize(slots) < room; ++index) {
      const auto found = taken.find({name, index});
      if (found == taken.end()) {
        slots.push_back({name, index});
      } else if (found->second->gone() && traits.dense_local_ranks) {
        break;
      }
    }
  }
  return slots;
}

std::vector<Slot> WorkerTable::slots_of_wanted(bool waiting_only) const {
  std::vector<Slot> slots;
  const auto add = [&](const Worker& worker) {
    if (!wanted(worker) || std::ssize(slots) == options_.max_size) return;
    if (!waiting_only || worker.waiting()) slots.push_back(worker.slot);
  };
  for (const int id : members_) add(workers_.at(id));
  for (const auto& [id, worker] : workers_) {
    if (!worker.member) add(worker);
  }
  return slots;
}

}  // namespace hvdrun::elastic
