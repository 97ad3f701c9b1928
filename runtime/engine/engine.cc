// The engine's rounds and messages. engine_progress.cc has its threads and waits, and
// engine_diagnosis.cc what it says about itself.

#include "runtime/engine/engine.h"

#include <sched.h>

#include <algorithm>

#include "base/log.h"
#include "base/thread.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;

/// An elastic job goes on only once the launcher has removed such a culprit, which will not exit.
bool needs_the_launcher(const Failure& cause) {
  return cause.kind == Failure::Kind::kStalled || cause.kind == Failure::Kind::kUnreachable;
}

void pin(std::thread& thread, int core) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  if (core < CPU_SETSIZE) CPU_SET(core, &cores);
  if (const int error = ::pthread_setaffinity_np(thread.native_handle(), sizeof cores, &cores)) {
    log(LogLevel::kWarning, "HOROVOD_THREAD_AFFINITY: cannot use core {}: {}", core,
        errno_text(error));
  }
}

}  // namespace

Engine::Engine(Connection connection, const NetworkFactory& network, std::optional<int> core)
    : rank_(connection.rank), roster_(connection.roster), ledger_(rank_, roster_.everyone()) {
  const auto post = [this](Mail mail) {
    const Lock lock(mutex_);
    tell_coordinator(std::move(mail));
  };
  const auto on_fault = [this](const std::exception& error) { give_up(error); };
  data_.emplace(connection, network, timeline_, DataPlane::Hooks{post, on_fault});
  callers_execute_ = !data_->network().wants_one_thread();
  links_.emplace(std::move(connection.links));
  if (rank_ == 0) coordinator_.emplace(roster_, static_cast<CoordinatorOutput&>(*this));
  link_thread_ = start_thread("hvdrun-links", [this] { serve_links(); });
  executor_thread_ = start_thread("hvdrun-execute", [this] { execute_batches(); });
  if (core) {
    pin(link_thread_, *core);
    pin(executor_thread_, *core);
  }
}

Engine::~Engine() { close(); }

void Engine::close() {
  Lock lock(mutex_);
  if (std::exchange(closing_, true)) return;
  abort({.kind = Failure::Kind::kShutDown,
         .culprits = {rank_},
         .witness = rank_,
         .text = "hvdrun has shut down"});
  links_->wake();
  work_.notify_all();
  changed_.wait(lock, [&] { return settled_ && !executing_ && pollers_ == 0; });
  work_.notify_all();
  lock.unlock();
  link_thread_.join();
  executor_thread_.join();
  lock.lock();
  links_.reset();
}

void Engine::start(const Settings& settings, const std::vector<Members>& process_sets,
                   const Patience& patience, std::shared_ptr<FailureReporter> reporter) {
  Lock lock(mutex_);
  reporter_ = std::move(reporter);
  if (state_ == State::kAborted) throw_aborted(lock);
  if (state_ == State::kIdle) {
    settings_ = settings;
    ledger_.open(process_sets, settings.inline_bytes);
    if (coordinator_) coordinator_->configure(settings);
    state_ = State::kStarting;
    accepted_ = ended_cleanly_ = recorded_ = false;
    tell_coordinator(Hello{process_sets});
  }
  const TimePoint began = Clock::now();
  const std::optional<Duration> limit = settings_.round_change_limit();
  while (!changed_.wait_for(lock, 100ms, [&] { return state_ != State::kStarting; })) {
    if (limit && rank_ > 0 && Clock::now() - began > *limit + 2 * kWaitForCause) {
      fail(blame_coordinator());
    }
    lock.unlock();
    static_cast<void>(patience.lasts());
    lock.lock();
  }
  // A quick rank may have shut down again by now. This init has still succeeded.
  if (accepted_) return;
  if (state_ == State::kAborted) throw_aborted(lock);
  throw StatusError(HVDRUN_MISMATCH, cause_.text);
}

bool Engine::stop(Leaving leaving) {
  Lock lock(mutex_);
  if (state_ == State::kRunning) {
    const bool exits = leaving == Leaving::kAtExit;
    cause_ = {.kind = exits ? Failure::Kind::kExiting : Failure::Kind::kShutDown,
              .culprits = {rank_},
              .witness = rank_,
              .text = "this rank shut down"};
    if (!ledger_.pending().empty()) cause_.text += " before all others had submitted it";
    tell_coordinator(Step{exits ? Phase::kLeaveAtExit : Phase::kLeave});
  }
  const auto ended = [&] {
    return state_ == State::kIdle || (state_ == State::kAborted && settled_);
  };
  // The coordinator ends the wait at the limit, unless it is stopped itself.
  if (!changed_.wait_for(lock, settings_.drain_limit() + kWaitForCause, ended)) {
    if (rank_ > 0) fail(blame_coordinator());
    changed_.wait(lock, ended);
  }
  data_->log_traffic();
  timeline_.stop();
  lock.unlock();
  inspector_.settle();
  lock.lock();
  return ended_cleanly_;
}

void Engine::submit(const std::shared_ptr<Request>& request, std::optional<TimePoint> wait_until) {
  data_->prepare(*request);
  Lock lock(mutex_);
  if (state_ != State::kRunning) throw_aborted(lock);
  Submit submit = ledger_.admit(request);
  request->held_by_handle = request;
  if (wait_until) begin_polling();
  tell_coordinator(std::move(submit));
  if (wait_until) wait(lock, *request, *wait_until);
}

void Engine::tell_coordinator(ToCoordinator message) {
  if (state_ == State::kAborted) return;
  if (coordinator_) {
    coordinator_->receive(0, std::move(message), Clock::now());
  } else {
    links_->send(0, message);
  }
}

void Engine::on_message(int rank, std::string_view bytes) {
  if (coordinator_) {
    coordinator_->receive(rank, wire::decode<ToCoordinator>(bytes), Clock::now());
  } else {
    handle(wire::decode<ToRank>(bytes));
  }
}

void Engine::on_link_ended(int rank, Failure::Kind kind, const std::string& why) {
  const Failure cause{.kind = kind,
                      .culprits = {rank},
                      .witness = rank_,
                      .text = sformat("lost {}: {}", roster_.describe({rank}), why)};
  if (coordinator_) {
    coordinator_->abort(cause);
  } else {
    abort(cause);
  }
}

void Engine::send(int rank, const ToRank& message) {
  if (rank == 0) {
    handle(message);
  } else {
    links_->send(rank, message);
  }
}

/// Only notes what has happened: on rank 0 this runs inside the coordinator.
void Engine::handle(ToRank message) {
  if (state_ == State::kAborted) return;
  if (auto* batch = std::get_if<Batch>(&message)) {
    unanswered_ = 0;
    batches_.push_back(std::move(*batch));
    hand_over();
    return;
  }
  if (auto* mail = std::get_if<Mail>(&message)) {
    data_->deliver(std::move(*mail));
  } else if (const auto* probe = std::get_if<Probe>(&message)) {
    if (coordinator_) {
      probed_ = probe->round;
    } else {
      answer_probe(probe->round);
    }
  } else if (const auto* start = std::get_if<Start>(&message)) {
    accepted_ = start->error.empty();
    state_ = accepted_ ? State::kRunning : State::kIdle;
    cause_ = {.text = start->error};
  } else if (const auto* stop = std::get_if<Stop>(&message)) {
    state_ = State::kDraining;
    settled_ = false;
    if (cause_.text.empty()) cause_ = stop->cause;
    hand_over();
  } else if (const auto* ended = std::get_if<Abort>(&message)) {
    abort(ended->cause);
  } else {
    state_ = State::kIdle;
    ended_cleanly_ = true;
  }
  changed_.notify_all();
}

void Engine::abort(const Failure& cause) {
  if (state_ == State::kAborted) return;
  // After an orderly stop, links end as ranks exit. The first cause is the one to tell.
  if (state_ == State::kRunning || state_ == State::kStarting || cause_.text.empty()) {
    cause_ = cause;
  }
  if (settings_.elastic && state_ != State::kIdle && needs_the_launcher(cause)) urgent_ = cause;
  state_ = State::kAborted;
  settled_ = false;
  // What has arrived whole still completes, as it did on the rank that went on and then died.
  const auto unfinished = [](const Batch& batch) { return batch.ops.front().needs_transfer(); };
  batches_.erase(std::ranges::find_if(batches_, unfinished), batches_.end());
  data_->abort(cause_.text);
  work_.notify_one();
  changed_.notify_all();
}

void Engine::fail(Failure cause) {
  cause.witness = rank_;
  tell_coordinator(Abort{cause});
  cause.text = sformat("{} failed: {}", roster_.describe({rank_}), cause.text);
  abort(cause);
}

/// A transport sees a peer's death just before the coordinator names it, which says more. MPI and
/// NCCL do not say that a peer is at fault at all.
void Engine::fail_transfer(Lock& lock, Failure cause) {
  // A link that has timed out has made the job wait already.
  const Duration limit = kWaitForCause / (cause.kind == Failure::Kind::kUnreachable ? 2 : 1);
  changed_.wait_for(lock, limit, [&] { return state_ == State::kAborted; });
  fail(std::move(cause));
}

void Engine::warn(const std::string& text) { log_line(LogLevel::kWarning, text); }

void Engine::on_submitted(const Submit& submit, int rank, bool first) {
  if (timeline_.active()) timeline_.submitted(submit.name, submit.signature.kind, rank, first);
}

void Engine::on_agreed(const std::string& name) {
  if (timeline_.active()) timeline_.agreed(name);
}

void Engine::interrupt(const std::string& reason) {
  const Lock lock(mutex_);
  abort({.kind = Failure::Kind::kRoundEnded, .witness = rank_, .text = reason});
}

void Engine::give_up(const std::exception& error) {
  Lock lock(mutex_);
  fail_transfer(lock, cause_of(error, rank_));
}

void Engine::report_failure() {
  Lock lock(mutex_);
  const Failure cause = cause_;
  const std::shared_ptr<FailureReporter> reporter = reporter_;
  lock.unlock();
  reporter->before_call_aborts(cause);
}

void Engine::throw_aborted(Lock& lock) {
  const std::string reason = cause_.text;
  lock.unlock();
  report_failure();
  throw StatusError(HVDRUN_ABORTED, reason);
}

bool Engine::running() {
  const Lock lock(mutex_);
  return state_ == State::kRunning;
}

bool Engine::aborted() {
  const Lock lock(mutex_);
  return state_ == State::kAborted;
}

std::vector<int32_t> Engine::process_set_ids(bool lock) {
  const Lock held = lock ? Lock(mutex_) : Lock();
  return ledger_.process_set_ids();
}

Members Engine::process_set_ranks(int32_t id, bool lock) {
  const Lock held = lock ? Lock(mutex_) : Lock();
  return *ledger_.members(id);
}

void Engine::after_fork_in_child() const {
  if (links_) links_->close_inherited_sockets();
}

}  // namespace hvdrun::runtime
