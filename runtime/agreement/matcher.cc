#include "runtime/agreement/matcher.h"

#include <algorithm>

#include "base/format.h"
#include "runtime/agreement/call_check.h"
#include "runtime/agreement/voting_rules.h"

namespace hvdrun::runtime {

Matcher::Matcher(const Roster& roster, const std::vector<Members>& process_sets,
                 size_t fusion_bytes, CoordinatorOutput& output, TreeRoot* tree)
    : roster_(roster),
      fusion_bytes_(fusion_bytes),
      output_(output),
      tree_(tree),
      pairs_(roster, output),
      join_ids_(roster.size()),
      has_used_gpu_(roster.size()) {
  sets_.try_emplace(set_ids_.add(roster.everyone()), 0, roster.everyone(), fusion_bytes, output,
                    tree);
  for (const Members& members : process_sets) {
    const int32_t id = set_ids_.add(members);
    sets_.try_emplace(id, id, members, fusion_bytes, output);
  }
}

void Matcher::submit(int rank, Submit submit, TimePoint now) {
  const auto set = sets_.find(submit.process_set);
  const hvdrun_op_kind kind = submit.signature.kind;
  if (set != sets_.end() && submit.signature.device != HVDRUN_CPU &&
      traits_of(kind).has_tensors()) {
    has_used_gpu_[rank] = set->second.uses_gpu = true;
  }
  if (set == sets_.end() || index_in(set->second.members, rank) < 0) {
    send_failure(output_, rank, submit, HVDRUN_INVALID_ARGUMENT, "its process set was removed");
  } else if (kind == HVDRUN_FIND_PROCESS_SET) {
    find_set(rank, submit);
  } else if (const Failure* departure = departure_that_fails(rank, submit, set->second)) {
    send_departure(output_, rank, submit.id, *departure);
  } else if (kind == HVDRUN_JOIN) {
    join(rank, submit);
  } else if (is_pairwise(kind)) {
    submit_end(set->second, rank, std::move(submit), now);
  } else if (!fail_if_expired(set->second, rank, submit)) {
    submit_collective(set->second, rank, std::move(submit), now);
  }
}

void Matcher::submit_vote(std::vector<SubmitRun> runs) {
  ProcessSet& everyone = sets_.at(0);
  const auto is_on_gpu = [](const SubmitRun& run) {
    const Signature& signature = run.submit.signature;
    return signature.device != HVDRUN_CPU && !signature.tensors.empty();
  };
  if (std::ranges::any_of(runs, is_on_gpu)) everyone.uses_gpu = true;
  all_have_used_gpu_ |= std::ranges::all_of(runs, is_on_gpu);
  everyone.batcher.add(decide_vote(std::move(runs), everyone.members, roster_));
}

void Matcher::submit_end(ProcessSet& set, int rank, Submit submit, TimePoint now) {
  const int32_t id = submit.process_set;
  const bool on_gpu = submit.signature.device != HVDRUN_CPU;
  // Opening the communicator takes all members, and each must know its GPU.
  if (on_gpu && !set.pairs.has_communicator && set.departure == nullptr &&
      std::ranges::all_of(
          set.members, [&](int member) { return all_have_used_gpu_ || has_used_gpu_[member]; })) {
    for (const int member : set.members) output_.send(member, GpuSetup{id, true});
    set.pairs.has_communicator = true;
  }
  if (std::optional<Pair> pair = pairs_.submit(rank, std::move(submit), now)) {
    set.pairs.add(std::move(*pair), now);
  } else if (sets_.at(0).joined > 0) {
    fail_ends_of_joined_ranks();
  }
  if (set.pairs.ranks().empty()) return;
  if (!pairs_.has_open_exchange(id, set.pairs.ranks())) set.pairs.flush();
  deadline_ = std::min(deadline_, set.pairs.deadline());
}

void Matcher::release_due(TimePoint now) {
  if (now < deadline_) return;
  deadline_ = TimePoint::max();
  for (auto& [id, set] : sets_) {
    if (now >= set.pairs.deadline()) set.pairs.flush();
    deadline_ = std::min(deadline_, set.pairs.deadline());
    expire_due(set, now);
  }
}

void Matcher::expire_due(ProcessSet& set, TimePoint now) {
  for (auto named = set.pending.begin(); named != set.pending.end();) {
    named->second.remove_if([&](const Pending& use) {
      if (now < use.deadline) {
        deadline_ = std::min(deadline_, use.deadline);
        return false;
      }
      expire(set, named->first, use);
      return true;
    });
    named = named->second.empty() ? set.pending.erase(named) : std::next(named);
  }
}

void Matcher::expire(ProcessSet& set, const std::string& name, const Pending& use) {
  Members late;
  for (size_t i = 0; i < set.members.size(); ++i) {
    if (use.submitted[i].id == 0) late.push_back(set.members[i]);
  }
  const Failure cause{.kind = Failure::Kind::kStalled,
                      .culprits = late,
                      .text = sformat("timed out after {:g} s, waiting for {}{}",
                                      to_seconds(use.timeout), roster_.describe(late),
                                      call_sites_text(use.submitted, set.members, roster_))};
  for (size_t i = 0; i < set.members.size(); ++i) {
    if (use.submitted[i].id != 0)
      send_departure(output_, set.members[i], use.submitted[i].id, cause);
  }
  set.expired.push_back({name, late, cause});
}

bool Matcher::fail_if_expired(ProcessSet& set, int rank, const Submit& submit) {
  const auto expired = std::ranges::find_if(set.expired, [&](const Expired& known) {
    return known.name == submit.name && index_in(known.late, rank) >= 0;
  });
  if (expired == set.expired.end()) return false;
  send_departure(output_, rank, submit.id, expired->cause);
  std::erase(expired->late, rank);
  if (expired->late.empty()) set.expired.erase(expired);
  return true;
}

void Matcher::submit_collective(ProcessSet& set, int rank, Submit submit, TimePoint now) {
  const size_t member = index_in(set.members, rank);
  const auto named = set.pending.try_emplace(submit.name).first;
  std::list<Pending>& uses = named->second;
  auto use = std::find_if(uses.begin(), uses.end(), [&](const Pending& pending) {
    return pending.submitted[member].id == 0;
  });
  output_.on_submitted(submit, rank, use == uses.end());
  if (use == uses.end())
    use = uses.insert(use, {std::vector<Submit>(set.members.size()), set.joined, now});
  if (const auto timeout = submit.call ? submit.call->timeout() : std::nullopt;
      timeout && now + *timeout < use->deadline) {
    use->timeout = *timeout;
    use->deadline = now + *timeout;
    deadline_ = std::min(deadline_, use->deadline);
  }
  use->submitted[member] = std::move(submit);
  if (!has_joined(rank)) ++use->covered;
  release_ready(set, named);
}

Matcher::PendingByName::iterator Matcher::release_ready(ProcessSet& set,
                                                        PendingByName::iterator named) {
  std::list<Pending>& uses = named->second;
  while (!uses.empty() && uses.front().covered == set.members.size()) {
    output_.on_agreed(named->first);
    // This comes before the answer, so that the ranks' next operation can already be a vote.
    if (tree_ != nullptr && set.joined == 0 &&
        tree_effect(uses.front().submitted.front()) == TreeEffect::kVote) {
      tree_->on_agreed_directly(set.pending.size() == 1 && uses.size() == 1 && set.expired.empty());
    }
    Decision decision = decide(std::move(uses.front().submitted), set.members, roster_);
    uses.pop_front();
    Agreed& agreed = decision.agreed;
    if (agreed.signature.kind == HVDRUN_ADD_PROCESS_SET) add_set(agreed);
    if (agreed.signature.kind == HVDRUN_REMOVE_PROCESS_SET) remove_set(agreed);
    set.batcher.add(std::move(decision));
  }
  return uses.empty() ? set.pending.erase(named) : std::next(named);
}

void Matcher::join(int rank, const Submit& submit) {
  if (has_joined(rank)) {
    send_failure(output_, rank, submit, HVDRUN_INVALID_ARGUMENT, "this rank is already in a join");
    return;
  }
  join_ids_[rank] = submit.id;
  for (auto& [id, set] : sets_) {
    const int member = index_in(set.members, rank);
    if (member < 0) continue;
    ++set.joined;
    for (auto named = set.pending.begin(); named != set.pending.end();) {
      for (Pending& use : named->second) use.covered += use.submitted[member].id == 0 ? 1 : 0;
      named = release_ready(set, named);
    }
  }
  fail_ends_of_joined_ranks();

  ProcessSet& everyone = sets_.at(0);
  if (everyone.joined < everyone.members.size()) return;
  flush();
  everyone.batcher.add({.agreed = {.signature = submit.signature, .value = rank},
                        .ids = std::exchange(join_ids_, std::vector<uint64_t>(roster_.size()))});
  for (auto& [id, set] : sets_) set.joined = 0;
}

void Matcher::fail_ends_of_joined_ranks() {
  pairs_.fail_if([&](const Submit& end) {
    const int peer = end.signature.peer;
    return has_joined(peer) ? sformat("its other end, {}, called join", roster_.describe({peer}))
                            : "";
  });
}

bool Matcher::is_left_alone(const ProcessSet& set, int rank) const {
  return set.departure != nullptr && std::ranges::all_of(set.members, [&](int member) {
           return member == rank || departures_.contains(member);
         });
}

const Failure* Matcher::departure_that_fails(int rank, const Submit& submit,
                                             const ProcessSet& set) const {
  if (submit.is_from_any_source()) return is_left_alone(set, rank) ? set.departure : nullptr;
  if (!is_pairwise(submit.signature.kind)) return set.departure;
  const auto found = departures_.find(submit.signature.peer);
  return found == departures_.end() ? nullptr : &found->second;
}

void Matcher::depart(int rank, const Failure& departure) {
  const Failure& kept = departures_.emplace(rank, departure).first->second;
  for (auto& [id, set] : sets_) {
    if (index_in(set.members, rank) < 0) continue;
    set.flush();
    if (set.departure != nullptr) continue;
    set.departure = &kept;
    set.pairs.has_communicator = false;  // The rank frees its part of it.
    for (const auto& [name, uses] : std::exchange(set.pending, {})) {
      for (const Pending& use : uses) {
        for (size_t i = 0; i < set.members.size(); ++i) {
          if (use.submitted[i].id != 0 && set.members[i] != rank)
            send_departure(output_, set.members[i], use.submitted[i].id, kept);
        }
      }
    }
  }
  pairs_.depart(rank, kept,
                [&](int32_t id, int receiver) { return is_left_alone(sets_.at(id), receiver); });
  if (sets_.at(0).joined > 0) fail_joins(rank, kept);
}

/// A join needs every rank, so it fails when a rank leaves. The ranks that had joined then no
/// longer count as having submitted the pending operations.
void Matcher::fail_joins(int leaver, const Failure& departure) {
  for (int rank = 0; rank < roster_.size(); ++rank) {
    const uint64_t id = std::exchange(join_ids_[rank], 0);
    if (id != 0 && rank != leaver) send_departure(output_, rank, id, departure);
  }
  for (auto& [id, set] : sets_) {
    set.joined = 0;
    for (auto& [name, uses] : set.pending) {
      for (Pending& use : uses) {
        use.covered =
            std::ranges::count_if(use.submitted, [](const Submit& own) { return own.id != 0; });
      }
    }
  }
}

void Matcher::add_set(Agreed& agreed) {
  const Members& members = agreed.signature.ranks;
  if (const auto id = set_ids_.find(members)) {
    agreed.status = HVDRUN_INVALID_ARGUMENT;
    agreed.error = sformat("ranks {} already are process set {}", ranks_text(members), *id);
    return;
  }
  agreed.value = set_ids_.add(members);
  sets_.try_emplace(agreed.value, agreed.value, members, fusion_bytes_, output_);
}

void Matcher::find_set(int rank, const Submit& submit) {
  const Members& members = submit.signature.ranks;
  const std::optional<int32_t> known = set_ids_.find(members);
  const int32_t id = known ? *known : set_ids_.add(members);
  ProcessSet& set = sets_.try_emplace(id, id, members, fusion_bytes_, output_).first->second;
  for (const auto& [leaver, departure] : departures_) {
    if (set.departure == nullptr && index_in(members, leaver) >= 0) set.departure = &departure;
  }
  output_.send(rank, Batch{.ops = {{.id = submit.id, .signature = submit.signature, .value = id}}});
}

void Matcher::remove_set(Agreed& agreed) {
  const int32_t id = agreed.signature.peer;
  const auto found = sets_.find(id);
  if (id == 0 || found == sets_.end()) {
    agreed.status = HVDRUN_INVALID_ARGUMENT;
    agreed.error = sformat("there is no process set {} to remove", id);
    return;
  }
  const std::string why =
      sformat("process set {} was removed before all its ranks had submitted this", id);
  ProcessSet& set = found->second;
  set.flush();
  if (set.uses_gpu) {
    for (const int member : set.members) output_.send(member, GpuSetup{id, false});
  }
  for (const auto& [name, uses] : set.pending) {
    for (const Pending& use : uses) {
      for (size_t i = 0; i < set.members.size(); ++i) {
        if (use.submitted[i].id != 0)
          send_failure(output_, set.members[i], use.submitted[i], HVDRUN_MISMATCH, why);
      }
    }
  }
  pairs_.fail_if([&](const Submit& end) { return end.process_set == id ? why : ""; });
  set_ids_.remove(set.members, id);
  sets_.erase(found);
}

void Matcher::on_batch_done(const BatchDone& done) {
  if (const auto set = sets_.find(done.process_set); set != sets_.end())
    set->second.batcher.on_batch_done(done.on_gpu);
}

void Matcher::flush_gpu(int32_t process_set) {
  if (const auto set = sets_.find(process_set); set != sets_.end()) set->second.batcher.flush_gpu();
}

void Matcher::flush() {
  for (auto& [id, set] : sets_) set.flush();
}

bool Matcher::has_whole_set() const {
  return std::ranges::any_of(sets_, [](const auto& entry) {
    return entry.second.departure == nullptr && entry.second.members.size() > 1;
  });
}

std::vector<Unmatched> Matcher::unmatched() const {
  std::vector<Unmatched> list;
  for (const auto& [id, set] : sets_) {
    for (const auto& [name, uses] : set.pending) {
      for (const Pending& use : uses) {
        Unmatched& entry = list.emplace_back(Unmatched{.since = use.since});
        for (size_t i = 0; i < set.members.size(); ++i) {
          if (use.submitted[i].id != 0) {
            if (entry.present.empty()) entry.submit = &use.submitted[i];
            entry.present.push_back(set.members[i]);
          } else if (!has_joined(set.members[i])) {
            entry.missing.push_back(set.members[i]);
          }
        }
      }
    }
  }
  pairs_.list_unmatched(list);
  for (Unmatched& entry : list) {
    if (!entry.submit->is_from_any_source()) continue;
    entry.missing = sets_.at(entry.submit->process_set).members;
    std::erase(entry.missing, entry.present[0]);
  }
  std::stable_sort(list.begin(), list.end(),
                   [](const auto& a, const auto& b) { return a.since < b.since; });
  return list;
}

}  // namespace hvdrun::runtime
