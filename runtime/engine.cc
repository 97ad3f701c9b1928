// The engine's rounds and messages. engine_progress.cc has its threads and waits, and
// engine_diagnosis.cc what it says about itself.

#include "runtime/engine.h"

#include <sched.h>

#include <algorithm>

#include "base/log.h"
#include "base/thread.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;

/// How long shutdown gives the others to finish what was agreed. Only a stopped rank needs it all.
constexpr Duration kDrainLimit = 30s;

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

Engine::Engine(Connection connection, std::unique_ptr<Network> network, std::optional<int> core)
    : rank_(connection.rank), roster_(connection.roster), ledger_(rank_, roster_.everyone()) {
  const auto post = [this](Mail mail) {
    const Lock lock(mutex_);
    tell_coordinator(std::move(mail));
  };
  const auto give_up = [this](const std::string& why) {
    const Lock lock(mutex_);
    fail(why);
  };
  data_.emplace(connection, std::move(network), timeline_, DataPlane::Hooks{post, give_up});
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
  abort("hvdrun has shut down");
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
                   const Patience& patience) {
  Lock lock(mutex_);
  if (state_ == State::kIdle) {
    settings_ = settings;
    ledger_.open(process_sets, settings.inline_bytes);
    if (coordinator_) coordinator_->configure(settings);
    state_ = State::kStarting;
    accepted_ = ended_cleanly_ = recorded_ = false;
    tell_coordinator(Hello{process_sets});
  }
  while (!changed_.wait_for(lock, 100ms, [&] { return state_ != State::kStarting; })) {
    lock.unlock();
    static_cast<void>(patience.lasts());
    lock.lock();
  }
  // A quick rank may have shut down again by now. This init has still succeeded.
  if (!accepted_)
    throw StatusError(state_ == State::kAborted ? HVDRUN_ABORTED : HVDRUN_MISMATCH, reason_);
}

bool Engine::stop() {
  Lock lock(mutex_);
  if (state_ == State::kRunning) {
    reason_ = "this rank shut down";
    if (!ledger_.pending().empty()) reason_ += " before all others had submitted it";
    tell_coordinator(Step{Phase::kLeave});
  }
  const auto ended = [&] {
    return state_ == State::kIdle || (state_ == State::kAborted && settled_);
  };
  if (!changed_.wait_for(lock, kDrainLimit, ended)) {
    fail("it gave up waiting for the other ranks to finish their transfers");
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
  if (state_ != State::kRunning) throw StatusError(HVDRUN_ABORTED, reason_);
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

void Engine::on_link_ended(int rank, const std::string& why) {
  if (coordinator_) {
    coordinator_->lose(rank, why);
  } else {
    abort(sformat("lost {}: {}", roster_.describe({0}), why));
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
    reason_ = start->error;
  } else if (const auto* stop = std::get_if<Stop>(&message)) {
    state_ = State::kDraining;
    settled_ = false;
    if (reason_.empty()) reason_ = stop->reason;
    hand_over();
  } else if (const auto* ended = std::get_if<Abort>(&message)) {
    abort(ended->reason);
  } else {
    state_ = State::kIdle;
    ended_cleanly_ = true;
  }
  changed_.notify_all();
}

void Engine::abort(const std::string& reason) {
  if (state_ == State::kAborted) return;
  // After an orderly stop, links end as ranks exit. The first cause is the one to tell.
  if (state_ == State::kRunning || state_ == State::kStarting || reason_.empty()) reason_ = reason;
  state_ = State::kAborted;
  settled_ = false;
  // What has arrived whole still completes, as it did on the rank that went on and then died.
  const auto unfinished = [](const Batch& batch) { return batch.ops.front().needs_transfer(); };
  batches_.erase(std::ranges::find_if(batches_, unfinished), batches_.end());
  data_->abort(reason_);
  work_.notify_one();
  changed_.notify_all();
}

void Engine::fail(const std::string& why) {
  tell_coordinator(Abort{why});
  abort(sformat("{} failed: {}", roster_.describe({rank_}), why));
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
  abort(reason);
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
