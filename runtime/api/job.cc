#include "runtime/api/job.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>

#include "base/thread.h"
#include "runtime/api/exit_wait.h"
#include "runtime/api/job_plan.h"
#include "runtime/bootstrap/rank_process.h"
#include "runtime/control/watched_wait.h"
#include "runtime/diagnosis/status_service.h"

namespace hvdrun::runtime::job {
namespace {

/// Connections are kept for each choice of ranks: those left out of one round still hold theirs.
struct Session {
  std::shared_ptr<Engine> engine;
  std::string secret;
  int meetings = 0;
};

struct State {
  std::mutex life_cycle;  // held through init and shutdown
  std::map<std::pair<Launched, bool>, Session> sessions;
  bool failed = false;
  std::shared_ptr<Engine> leaving;                          // Its shutdown has begun and not ended.
  std::vector<std::shared_ptr<FailureReporter>> reporters;  // From the last successful init on.
  bool serves_status = false;
  bool uses_mpi = false;
  // In an elastic job:
  int last_round = 0;
  std::atomic<bool> dismissed = false;
  std::thread cleanup_thread;  // destroys the last round's engine

  std::mutex mutex;  // held briefly, for these two
  Membership membership;
  std::vector<std::shared_ptr<Engine>> engines;
};

// Never destroyed: other threads may still call us while the process exits.
State* state = new State;
std::atomic<bool> forked{false};
/// Set while init lets the program's signal handlers run, on the thread that holds `life_cycle`.
thread_local bool called_from_init = false;

void after_fork_in_child() {
  for (const auto& engine : state->engines) engine->after_fork_in_child();
  // The parent's threads and locks are gone. What it knew of its rank stays readable.
  const State* const parents = std::exchange(state, new State);
  state->membership = parents->membership;
  forked = state->membership.engine != nullptr;
}

/// False if the job is not this process's to leave, or cannot be left.
bool leave(void* owner) {
  if (owner != state) return false;
  // Another thread may be waiting in init, for ever.
  if (!state->life_cycle.try_lock()) return false;
  state->life_cycle.unlock();
  shutdown(Leaving::kAtExit);
  if (state->cleanup_thread.joinable()) state->cleanup_thread.join();
  return true;
}

void leave_at_exit(int /*status*/, void* owner) { leave(owner); }

/// Rank 0 stays, since it coordinates the ranks that still work. Under MPI all ranks stay, because
/// MPI_Finalize would wait for the others too, without being able to say for whom.
void wait_for_other_ranks() {
  std::vector<Engine*> waiting;
  for (const auto& engine : state->engines) {
    if (engine->rank() == 0 || state->uses_mpi) waiting.push_back(engine.get());
  }
  wait_at_exit(waiting, state->uses_mpi ? Exit::Kind::kAfterAllExit : Exit::Kind::kAfterAllLeave);
}

void at_exit(int status, void* owner) {
  if (!leave(owner) || state->failed) return;
  if (status == 0) {
    wait_for_other_ranks();
    return MpiLibrary::finalize();
  }
  for (const auto& engine : state->engines) {
    engine->save_record();
    engine->announce_exit(Exit::Kind::kFailed);
  }
}

/// False at the deadline.
bool finish_leaving(Leaving how, TimePoint deadline) {
  if (!state->leaving) return true;
  const hvdrun_status status = state->leaving->stop(how, deadline);
  if (status == HVDRUN_PENDING) return false;
  state->leaving.reset();
  state->failed |= status != HVDRUN_OK;
  return true;
}

void install_hooks() {
  static std::once_flag once;
  std::call_once(once, [] {
    ::pthread_atfork([] { state->mutex.lock(); }, [] { state->mutex.unlock(); },
                     after_fork_in_child);
  });
  static const State* hooked = nullptr;
  if (std::exchange(hooked, state) != state) ::on_exit(at_exit, state);
}

std::pair<std::shared_ptr<Engine>, std::string> connect(const Plan& plan, int meeting,
                                                        const WaitLimit& wait_limit) {
  auto [engine, secret] = plan.connect(meeting, wait_limit);
  const std::lock_guard lock(state->mutex);
  return {state->engines.emplace_back(std::move(engine)), std::move(secret)};
}

void retire_if_aborted(std::shared_ptr<Engine>& engine) {
  if (!engine || !engine->aborted()) return;
  {
    const std::lock_guard lock(state->mutex);
    std::erase(state->engines, engine);
  }
  std::exchange(engine, nullptr)->close();
}

void start(const Membership& member, const Plan& plan, const std::vector<Members>& process_sets,
           const WaitLimit& wait_limit) {
  Engine& engine = *member.engine;
  const Settings& settings = plan.settings;
  if (engine.rank() == 0 && !settings.timeline.empty() && settings.timeline != "DYNAMIC") {
    engine.timeline().start(settings.timeline, settings.timeline_cycles);
  }
  engine.start(settings, process_sets, wait_limit, member.reporter);
}

bool has_given_up(const WaitLimit& wait_limit) {
  return wait_limit.interrupted && wait_limit.interrupted();
}

Membership join_fixed_job(const Plan& plan, const hvdrun_init_options& options,
                          const WaitLimit& wait_limit) {
  const std::vector<Members> process_sets = process_sets_of(options, plan.size());
  state->failed = true;
  Session& session = state->sessions[{plan.launched, plan.starter.data_through_mpi}];
  retire_if_aborted(session.engine);
  Membership member{.reporter = state->reporters.emplace_back(plan.make_reporter())};
  if (!session.engine) {
    try {
      std::tie(session.engine, session.secret) = connect(plan, session.meetings, wait_limit);
    } catch (const InputError&) {
      throw;
    } catch (const Error& error) {
      if (!has_given_up(wait_limit)) member.reporter->report(cause_of(error, plan.rank));
      throw;
    }
    ++session.meetings;
  }
  member.engine = session.engine;
  member.secret = session.secret;
  start(member, plan, process_sets, wait_limit);
  for (const auto& reporter : std::exchange(state->reporters, {member.reporter})) {
    if (reporter != member.reporter) reporter->withdraw();
  }
  return member;
}

/// Gloo takes 10 ms to let go of each peer, which the next round need not wait for.
void retire_all_engines() {
  std::unique_lock lock(state->mutex);
  auto engines = std::exchange(state->engines, {});
  lock.unlock();
  if (engines.empty()) return;
  for (const auto& engine : engines) engine->close();
  state->cleanup_thread = start_thread("hvdrun-retire", [earlier = std::move(state->cleanup_thread),
                                                         engines = std::move(engines)]() mutable {
    if (earlier.joinable()) earlier.join();
    engines.clear();
  });
}

/// A rank can be lost while the others connect, so this tries round after round.
Membership join_next_round(Plan& plan, const hvdrun_init_options& options,
                           const WaitLimit& wait_limit) {
  const rendezvous::Client launcher(plan.starter.host, plan.starter.port);
  const auto given_up = [&] { return has_given_up(wait_limit); };
  for (;;) {
    retire_all_engines();
    const std::shared_ptr<Round> round =
        Round::join(launcher, plan.starter.worker.value_or(0), state->last_round, given_up);
    state->dismissed = !round;
    if (!round) throw Error("the elastic job goes on without this worker");
    state->last_round = round->place().round;
    plan.take_place(round->place());
    const std::vector<Members> process_sets = elastic_process_sets_of(options, plan.size());
    const auto is_over = [&] { return round->state() == contract::RoundState::kOver; };
    Membership member{.reporter = plan.make_reporter(), .round = round};
    try {
      std::tie(member.engine, member.secret) = connect(
          plan, state->last_round, {.interrupted = [&] { return is_over() || given_up(); }});
      round->when_over([weak = std::weak_ptr(member.engine)](const std::string& reason) {
        if (const auto alive = weak.lock()) alive->interrupt(reason);
      });
      start(member, plan, process_sets, wait_limit);
      return member;
    } catch (const InputError&) {
      throw;
    } catch (const std::exception& error) {
      const auto* refusal = dynamic_cast<const StatusError*>(&error);
      if (given_up() || (member.engine && (!refusal || refusal->status() != HVDRUN_ABORTED))) throw;
      member.reporter->report(is_over() ? Failure{.kind = Failure::Kind::kRoundEnded,
                                                  .witness = plan.rank,
                                                  .text = "the ranks changed during init"}
                                        : cause_of(error, plan.rank));
    }
  }
}

[[gnu::constructor]] void on_load() { mark_rank_process(); }

std::optional<contract::RankStatus> engine_status() {
  std::unique_lock lock(state->mutex);
  const std::shared_ptr<Engine> engine = state->membership.engine;
  lock.unlock();
  return engine ? std::optional(engine->status()) : std::nullopt;
}

/// Comes before anything that the launcher or another rank could notice.
void become_the_rank(const Starter& starter) {
  claim_rank(starter);
  if (!starter.is_hvdrun() || std::exchange(state->serves_status, true)) return;
  start_status_service(starter.host, starter.port, starter.worker.value_or(starter.rank),
                       engine_status);
}

/// Call it with the state's mutex held.
const Membership& checked_membership() {
  if (!state->membership.engine) {
    // Programs written for Horovod look for these words.
    throw StatusError(HVDRUN_NOT_INITIALIZED, "Horovod has not been initialized; use hvd.init().");
  }
  return state->membership;
}

}  // namespace

void init(const hvdrun_init_options& options) {
  if (called_from_init) throw InputError("a signal handler called init while init was waiting");
  const std::lock_guard life_cycle(state->life_cycle);
  if (is_initialized()) return;
  become_the_rank(Starter::from_environment());
  // Only for `hvdrun status`. Each step that waits for other ranks has a watch of its own.
  const WatchedWait in_init({}, 0, "init");
  Plan plan(options);
  WaitLimit wait_limit;
  if (options.interrupted != nullptr) {
    wait_limit.interrupted = [&, given_up = false]() mutable {
      called_from_init = true;
      given_up = given_up || options.interrupted(options.user) != 0;
      called_from_init = false;
      return given_up;
    };
  }
  const std::chrono::milliseconds slice(WaitLimit::kPollMilliseconds);
  while (!finish_leaving(Leaving::kByShutdown, Clock::now() + slice)) {
    static_cast<void>(wait_limit.lasts());
  }
  plan.choose_ranks(options, wait_limit);
  install_hooks();  // After MPI's own exit handlers, so that ours runs before them.
  state->uses_mpi |= plan.mpi != nullptr;

  const Starter& starter = plan.starter;
  Membership joined = starter.worker ? join_next_round(plan, options, wait_limit)
                                     : join_fixed_job(plan, options, wait_limit);
  state->failed = false;

  joined.position = plan.whole_job && starter.position
                        ? *starter.position
                        : joined.engine->roster().position_of(plan.rank);
  joined.uses_mpi = starter.data_through_mpi;
  joined.mpi_threads = plan.mpi != nullptr && plan.mpi->allows_concurrent_calls();
  const std::lock_guard lock(state->mutex);
  state->membership = std::move(joined);
}

bool shutdown(Leaving leaving, TimePoint deadline) {
  if (forked || called_from_init) return true;
  const std::lock_guard life_cycle(state->life_cycle);
  std::unique_lock lock(state->mutex);
  const Membership member = std::exchange(state->membership, {});
  lock.unlock();
  if (member.engine) state->leaving = member.engine;
  const bool resets = member.round && !member.round->has_finished();
  return finish_leaving(resets && leaving == Leaving::kByShutdown ? Leaving::kToReset : leaving,
                        deadline);
}

bool is_initialized() {
  const std::lock_guard lock(state->mutex);
  return state->membership.engine != nullptr;
}

Membership current() {
  const std::lock_guard lock(state->mutex);
  return checked_membership();
}

std::shared_ptr<Engine> engine() {
  std::unique_lock lock(state->mutex);
  std::shared_ptr<Engine> engine = checked_membership().engine;
  lock.unlock();
  engine->require_own_process();
  return engine;
}

void exit_before_the_gpu() {
  static const int once = ::on_exit(leave_at_exit, state);
  static_cast<void>(once);
}

void exit_before_the_gpu_library() {
  static const int once = ::on_exit(leave_at_exit, state);
  static_cast<void>(once);
}

bool is_dismissed() { return state->dismissed; }

bool is_forked_child() { return forked; }

}  // namespace hvdrun::runtime::job
