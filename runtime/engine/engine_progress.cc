// Who serves the links and runs the batches: the engine's two threads, or a caller that waits.

#include "base/thread.h"
#include "runtime/engine/engine.h"
#include "runtime/control/spin.h"

namespace hvdrun::runtime {
namespace {

void finish(Request& request, hvdrun_status status, std::string error) {
  request.error = std::move(error);
  request.status = status;
}

}  // namespace

void Engine::serve_links() {
  never_preempt();
  TimePoint next_beat = Clock::now() + kHeartbeat;
  for (;;) {
    links_->wait(next_beat - Clock::now());
    const Lock lock(mutex_);
    if (closing_) return;
    links_->poll(*this, true);
    links_->set_polling(pollers_ > 0);  // A doorbell rings only once until it is asked for again.
    links_->poll_memory(*this);
    if (const TimePoint now = Clock::now(); now >= next_beat) {
      heartbeat(now);
      next_beat = now + kHeartbeat;
    }
  }
}

void Engine::execute_batches() {
  never_preempt();
  Lock lock(mutex_);
  for (;;) {
    work_.wait(lock, [&] { return has_work() || (closing_ && settled_); });
    if (!has_work()) return;
    do_work(lock);
  }
}

void Engine::wait(const Request& request, TimePoint deadline) {
  Lock lock(mutex_);
  if (request.status != HVDRUN_PENDING) return;
  begin_polling();
  wait(lock, request, deadline);
}

/// Entered while polling.
void Engine::wait(Lock& lock, const Request& request, TimePoint deadline) {
  const auto done = [&] { return request.status != HVDRUN_PENDING; };
  // A caller that runs a transfer itself is waiting as much as one that sleeps.
  ++request.waiters;
  request.waiting_thread = ::pthread_self();
  for (Spin spin; !done();) {
    if (!has_work()) links_->poll(*this, false);
    if (has_work() && callers_execute_) {
      // The link thread has to serve others, and hear of an abort, while a transfer blocks us.
      const bool blocks = !batches_.empty() && batches_.front().ops.front().needs_transfer();
      if (blocks) end_polling(false);
      if (has_work()) do_work(lock);
      if (blocks) begin_polling();
      if (!done() && Clock::now() >= deadline) break;
      spin.restart();
      continue;
    }
    if (executing_ || has_work()) break;
    lock.unlock();
    const bool patient = spin.pause();
    lock.lock();
    if (!patient) break;
  }
  end_polling(true);
  if (deadline == TimePoint::max()) {
    changed_.wait(lock, done);
  } else {
    changed_.wait_until(lock, deadline, done);
  }
  --request.waiters;
  if (!done()) request.waited_until = Clock::now();
}

void Engine::begin_polling() {
  if (pollers_++ == 0) links_->set_polling(true);
}

void Engine::end_polling(bool leaving) {
  if (pollers_ == 1) {
    links_->set_polling(false);
    links_->poll_memory(*this);
  }
  --pollers_;
  if (leaving) hand_over();
  if (closing_) changed_.notify_all();
}

/// Wakes the executor thread, unless a caller is about to do its work.
void Engine::hand_over() {
  if (pollers_ == 0 && has_work()) work_.notify_one();
}

bool Engine::has_work() const { return !executing_ && (!batches_.empty() || !settled_); }

void Engine::do_work(Lock& lock) {
  std::vector<std::shared_ptr<Request>> finished;
  if (batches_.empty()) {
    finish_round(lock);
    fail_remaining(finished);
  } else {
    run_batch(lock, finished);
  }
  changed_.notify_all();
  std::erase_if(finished, [](const auto& request) { return request->done == nullptr; });
  if (finished.empty()) return;
  lock.unlock();
  for (const auto& request : finished) {
    if (request->report_failure) request->report_failure();
    request->done(request->user, request->handle(), request->status, request->error.c_str());
  }
  finished.clear();
  lock.lock();
}

void Engine::run_batch(Lock& lock, std::vector<std::shared_ptr<Request>>& finished) {
  const Batch batch = std::move(batches_.front());
  batches_.pop_front();
  std::vector<Task> tasks;
  tasks.reserve(batch.ops.size());
  for (const Agreed& agreed : batch.ops) tasks.push_back({&agreed, ledger_.find(agreed.id)});

  if (batch.ops.front().status == HVDRUN_OK) {
    const std::shared_ptr<const Members> members = ledger_.members(batch.process_set);
    const Work work{batch.process_set, *members, tasks};
    std::optional<Failure> failure;
    const bool transfers = batch.ops.front().needs_transfer();
    const TimePoint began = transfers ? Clock::now() : TimePoint();
    executing_ = true;
    lock.unlock();
    try {
      data_->run(work);
    } catch (const std::exception& error) {
      failure = cause_of(error, rank_);
    }
    lock.lock();
    if (failure) fail_transfer(lock, *failure);
    executing_ = false;
    if (transfers) ledger_.count_transfer(Clock::now() - began);
    if (failure) return;
  }
  if (batch.report) tell_coordinator(BatchDone{batch.process_set});
  for (const Agreed& agreed : batch.ops) {
    if (agreed.id == 0) continue;
    Request& request = *finished.emplace_back(ledger_.remove(agreed));
    if (request.refusal.empty()) {
      finish(request, agreed.status, agreed.error);
    } else {
      finish(request, HVDRUN_INVALID_ARGUMENT, request.refusal);
    }
  }
}

/// Does what may block at the end of a round, before the pending operations fail.
void Engine::finish_round(Lock& lock) {
  executing_ = true;
  if (state_ == State::kDraining) {
    lock.unlock();
    data_->drain();
    lock.lock();
  }
  if (const std::optional<Failure> cause = std::exchange(urgent_, std::nullopt)) {
    const std::shared_ptr<FailureReporter> reporter = reporter_;
    lock.unlock();
    reporter->report_urgently(*cause);
    lock.lock();
  }
  executing_ = false;
}

void Engine::fail_remaining(std::vector<std::shared_ptr<Request>>& finished) {
  finished = ledger_.remove_all();
  if (const std::string path = finished.empty() ? "" : write_record(); !path.empty()) {
    cause_.text += "\n  This rank's last operations are in " + path;
    recorded_ = true;
  }
  for (const auto& request : finished) {
    request->report_failure = [reporter = reporter_, cause = cause_] {
      reporter->before_call_aborts(cause);
    };
    finish(*request, HVDRUN_ABORTED, request->name + ": " + cause_.text);
  }
  settled_ = true;
  if (state_ != State::kDraining) return;
  state_ = State::kDrained;
  tell_coordinator(Step{Phase::kDrained});
}

}  // namespace hvdrun::runtime
