// Random histories of hosts and workers. A model of the workers checks every action, and once the
// faults stop the job must reach its full size and finish.

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "launcher/elastic/membership/membership.h"

namespace hvdrun::elastic {
namespace {

using namespace std::chrono_literals;

constexpr int kHosts = 5;
constexpr WorkerTraits kHorovod{.start_with_round = true, .dense_local_ranks = true};

class World {
 public:
  World(uint32_t seed, WorkerTraits traits)
      : random_(seed), traits_(traits), options_(random_options()), job_(options_, now_, seed) {
    for (int i = 0; i < kHosts; ++i) slots_[name(i)] = 1 + pick(3);
    list_all();
  }

  /// With `mercy`, no fault hits the only host that has the state.
  void suffer(int events, bool mercy) {
    for (int i = 0; i < events && !end_; ++i) {
      pick(traits_ == kOwnWorkers ? 25 : 60) == 0 ? fault(mercy) : progress();
      advance();
    }
  }

  /// False if the job has ended.
  bool heal() {
    list_all();
    healing_ = true;
    for (int i = 0; i < 20000 && !end_ && !at_full_size(); ++i) {
      progress();
      advance();
    }
    EXPECT_TRUE(end_ || at_full_size()) << "wedged in round " << round_;
    return !end_;
  }

  int finish() {
    finishing_ = true;
    for (int i = 0; i < 20000 && !end_; ++i) {
      progress();
      advance();
    }
    return end_ ? end_->status : -1;
  }

  [[nodiscard]] int rounds() const { return round_; }

 private:
  enum class Doing { kBooting, kWaiting, kSyncing, kTraining, kFinishing, kExiting, kHung };
  struct Process {
    std::string host;
    int local_rank = 0;
    Doing doing = Doing::kBooting;
    int round = 0;
    bool holds_state = false;
  };

  static std::string name(int host) { return "h" + std::to_string(host); }
  int pick(size_t count) { return static_cast<int>(random_() % count); }

  Options random_options() {
    Options options{
        .script = "list", .min_size = 1 + pick(3), .timeout = 10h, .longest_cooldown = 30s};
    options.start_size = options.min_size + pick(3);
    options.max_size = options.start_size + pick(8);
    return options;
  }

  void list_all() {
    for (int i = 0; i < kHosts; ++i) listed_.insert(name(i));
    job_.hosts_listed({listed_.begin(), listed_.end()});
    advance();
  }

  [[nodiscard]] bool is_suspected(const std::string& host) const {
    return host == suspected_.first || host == suspected_.second;
  }

  [[nodiscard]] bool state_is_outside(const std::string& host) const {
    return std::ranges::any_of(job_.workers().members(), [&](int id) {
      const Process& process = processes_.at(id);
      // A Horovod worker goes with any that fails below it.
      const bool is_safe = traits_ == kOwnWorkers || process.local_rank == 0;
      return process.holds_state && process.host != host && is_safe && !is_suspected(process.host);
    });
  }

  void fault(bool mercy) {
    const std::string host = name(pick(kHosts));
    const int kind = pick(traits_ == kOwnWorkers ? 9 : 7);
    if (kind < 2) {
      if (!listed_.insert(host).second) listed_.erase(host);
      job_.hosts_listed({listed_.begin(), listed_.end()});
    } else if (kind == 2) {
      slots_[host] = 1 + pick(3);
      if (ready_.contains(host)) job_.host_ready(host, slots_[host]);
    } else if (kind == 3 && (ready_.contains(host) || connecting_.contains(host))) {
      if (mercy && !state_is_outside(host)) return;
      std::erase_if(processes_, [&](const auto& entry) { return entry.second.host == host; });
      job_.host_failed(host, "a fault", now_);
    } else if (kind == 4 && ready_.contains(host)) {
      preempted_.insert(host);
      job_.host_preempted(host);
    } else if (kind >= 7) {
      hold_up(kind == 7);
    } else if (!processes_.empty()) {
      const auto victim = std::next(processes_.begin(), pick(processes_.size()));
      if (!mercy || state_is_outside(victim->second.host)) exit(victim->first, 137);
    }
  }

  /// One member accuses another, which hangs or is cut off from it.
  void hold_up(bool hangs) {
    const std::vector<int>& members = job_.workers().members();
    if (over_ || members.empty() || !all_hold_state()) return;
    const int witness = pick(members.size());
    const int culprit = pick(members.size());
    Process& accused = processes_.at(members[culprit]);
    const std::string& other = processes_.at(members[witness]).host;
    if (other == accused.host) return;
    if (hangs) accused.doing = Doing::kHung;
    suspected_ = {accused.host, hangs ? accused.host : other};
    using enum contract::Failure::Kind;
    job_.reported(members[witness], {hangs ? kStalled : kUnreachable, {culprit}, witness, round_},
                  now_);
  }

  void progress() {
    if (checking_ && pick(4) == 0) {
      checking_ = false;
      job_.links_checked({suspected_});
    }
    // A host that has held the job up is kept out for an hour.
    const Duration stride = healing_ ? Duration(5min) : Duration(5s);
    if (pick(20) == 0) now_ = std::min(now_ + stride, job_.deadline().value_or(now_));
    if (!connecting_.empty() && pick(4) == 0) {
      const std::string host = connecting_.extract(connecting_.begin()).value();
      ready_.insert(host);
      job_.host_ready(host, slots_[host]);
    } else if (!processes_.empty()) {
      auto& [id, process] = *std::next(processes_.begin(), pick(processes_.size()));
      step(id, process);
    }
  }

  void step(int id, Process& process) {
    const bool in_round = process.doing >= Doing::kSyncing && process.doing <= Doing::kFinishing;
    if (process.doing == Doing::kExiting) return exit(id, 0);
    if (process.doing == Doing::kBooting && traits_ == kHorovod) {
      process.doing = Doing::kSyncing;
    } else if (process.doing == Doing::kBooting || (in_round && over_) ||
               (process.doing == Doing::kTraining && changing_ && all_hold_state())) {
      if (traits_ == kHorovod) hold_state(id, process);
      process.doing = Doing::kWaiting;
      job_.asks_for_place(id, traits_, process.round, now_);
    } else if (process.doing == Doing::kSyncing) {
      process.doing = Doing::kTraining;
      hold_state(id, process);
      job_.committed();
    } else if (process.doing == Doing::kTraining && finishing_) {
      if (traits_ == kHorovod) {
        for (auto& [other, each] : processes_) each.doing = Doing::kExiting;
        return;
      }
      process.doing = Doing::kFinishing;
      job_.finished(id);
    }
  }

  void hold_state(int id, Process& process) {
    process.holds_state = has_state_ = true;
    job_.holds_state(id, traits_, now_);
  }

  void exit(int id, int status) {
    processes_.erase(id);
    job_.exited({.id = protocol::ProcessId::rank(id), .code = status}, now_);
  }

  [[nodiscard]] bool all_hold_state() const {
    return std::ranges::all_of(job_.workers().members(),
                               [&](int id) { return processes_.at(id).holds_state; });
  }

  [[nodiscard]] bool at_full_size() const {
    int slots = 0;
    for (const auto& [host, count] : slots_) slots += count;
    return !over_ && !changing_ && preempted_.empty() && all_hold_state() &&
           std::ssize(job_.workers().members()) == std::min(slots, options_.max_size);
  }

  void advance() {
    for (const Action& action : job_.advance(now_)) {
      EXPECT_FALSE(end_) << "an action follows the end";
      std::visit([this](const auto& held) { apply(held); }, action);
    }
    EXPECT_GT(job_.deadline().value_or(TimePoint::max()), now_);
    if (std::exchange(beginning_, false)) check_round();
  }

  void check_round() {
    const int size = static_cast<int>(places_.size());
    EXPECT_GE(size, round_ == 1 ? options_.start_size : options_.min_size);
    EXPECT_LE(size, std::max(options_.max_size, 2));
    std::set<int> ranks;
    for (const auto& [id, place] : places_) {
      EXPECT_TRUE(ranks.insert(place.rank).second) << "rank " << place.rank << " is given twice";
      EXPECT_EQ(place.size, size);
      EXPECT_EQ(job_.workers().members().at(place.rank), id);
      EXPECT_EQ(place.local_rank, processes_.at(id).local_rank);
      EXPECT_LT(place.cross_rank, place.cross_size);
      EXPECT_TRUE(traits_ != kHorovod || place.local_rank < place.local_size);
      EXPECT_TRUE(place.rank != 0 || !has_state_ || processes_.at(id).holds_state);
    }
  }

  void apply(const Connect& action) {
    EXPECT_FALSE(ready_.contains(action.host));
    EXPECT_TRUE(connecting_.insert(action.host).second);
  }
  void apply(const Release& action) {
    EXPECT_EQ(connecting_.erase(action.host) + ready_.erase(action.host), 1);
    preempted_.erase(action.host);
    for (const auto& [id, process] : processes_) EXPECT_NE(process.host, action.host);
  }
  void apply(const CheckLinks&) { checking_ = true; }
  void apply(const Start& action) {
    EXPECT_TRUE(ready_.contains(action.host) && listed_.contains(action.host));
    for (const auto& [id, other] : processes_) {
      EXPECT_FALSE(other.host == action.host && other.local_rank == action.place.local_rank);
    }
    const bool has_rank = traits_ == kHorovod;
    processes_[action.worker] = {action.host, action.place.local_rank, Doing::kBooting,
                                 has_rank ? round_ : 0};
    if (beginning_ && std::ranges::count(job_.workers().members(), action.worker) > 0) {
      places_[action.worker] = action.place;
    }
  }
  void apply(const BeginRound& action) {
    EXPECT_TRUE(over_);
    EXPECT_EQ(action.round, ++round_);
    over_ = changing_ = false;
    beginning_ = true;
    suspected_ = {};
    places_.clear();
  }
  void apply(const Assign& action) {
    Process& process = processes_.at(action.worker);
    EXPECT_EQ(process.doing, Doing::kWaiting);
    process.doing = Doing::kSyncing;
    process.round = round_;
    if (beginning_) places_[action.worker] = action.place;
    EXPECT_EQ(action.place, places_.at(action.worker));
  }
  void apply(const Dismiss& action) { processes_.at(action.worker).doing = Doing::kExiting; }
  void apply(const Kill& action) {
    Process& process = processes_.at(action.worker);
    EXPECT_TRUE(!process.holds_state || process.doing == Doing::kExiting ||
                is_suspected(process.host));
    process.doing = Doing::kExiting;
  }
  void apply(const AskForChange&) { changing_ = true; }
  void apply(const EndRound&) { over_ = true; }
  void apply(const Complete&) {
    for (const int id : job_.workers().members()) processes_.at(id).doing = Doing::kExiting;
  }
  void apply(const Announce&) {}
  void apply(const EndJob& action) {
    end_ = action;
    if (action.status == 0 || traits_ == kHorovod) return;
    for (const auto& [id, process] : processes_) {
      EXPECT_TRUE(!process.holds_state || process.doing == Doing::kExiting)
          << "the job failed though the state lives: " << action.report;
    }
  }

  std::mt19937 random_;
  WorkerTraits traits_;
  Options options_;
  TimePoint now_ = TimePoint() + 100h;
  Membership job_;
  std::map<std::string, int> slots_;
  std::set<std::string> listed_, connecting_, ready_, preempted_;
  std::map<int, Process> processes_;
  std::map<int, discovery::Placement> places_;
  Link suspected_;  ///< A link that is cut, or twice the host of a worker that hangs.
  bool checking_ = false, healing_ = false;
  int round_ = 0;
  bool beginning_ = false, changing_ = false, over_ = true, has_state_ = false, finishing_ = false;
  std::optional<EndJob> end_;
};

void run_histories(WorkerTraits traits) {
  constexpr int kSeeds = 300;
  int rounds = 0;
  for (uint32_t seed = 1; seed <= kSeeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    World world(seed, traits);
    const bool mercy = seed % 3 != 0;
    world.suffer(1000, mercy);
    if (world.heal()) {
      EXPECT_EQ(world.finish(), 0);
    } else {
      EXPECT_FALSE(mercy) << "the job ended";
    }
    rounds += world.rounds();
  }
  EXPECT_GT(rounds, kSeeds * 5) << "the histories are too quiet to say much";
}

TEST(RandomMembership, OwnWorkersNeverWedgeOrShareARank) { run_histories(kOwnWorkers); }

TEST(RandomMembership, HorovodsWorkersNeverWedgeOrShareARank) { run_histories(kHorovod); }

}  // namespace
}  // namespace hvdrun::elastic
