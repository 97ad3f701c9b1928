#include "runtime/gpu/watchdog.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/thread.h"
#include "runtime/control/far_deadline.h"
#include "runtime/ops/failure.h"

namespace hvdrun::gpu {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPollInterval = 1ms;
constexpr Duration kDeadlineInterval = 250ms;

// An aborted kernel can pass rubbish to its peers, whose own kernels then finish with no error. So
// a rank stops accepting results kLastResults after it has heard that the job has ended, and aborts
// its kernels only kNotice after all ranks have been told.
constexpr Duration kLastResults = 100ms;
constexpr Duration kNotice = 2s;

/// Freeing an idle communicator can wait for ranks that still use theirs.
constexpr Duration kLongestRelease = 5s;

}  // namespace

void Watchdog::adopt(std::shared_ptr<Communicator> communicator, runtime::Members ranks) {
  const Lock lock(mutex_);
  if (reason_) {
    communicator->begin_abort();
    throw Error(*reason_);
  }
  if (!keeper_.joinable()) {
    poller_ = start_thread("hvdrun-gpu-poll", [this] { poll_device(); });
    keeper_ = start_thread("hvdrun-gpu", [this] { keep_deadlines(); });
  }
  const Communicator* const key = communicator.get();
  queues_[key] = {std::move(communicator), std::move(ranks)};
}

void Watchdog::watch(const Communicator& communicator, std::shared_ptr<Completion> completion) {
  const Lock lock(mutex_);
  if (reason_) throw Error(*reason_);
  Queue& queue = queues_.at(&communicator);
  if (queue.in_flight.empty()) queue.last_progress = Clock::now();
  queue.in_flight.push_back({std::move(completion)});
  has_work_.notify_all();
}

void Watchdog::when_finished(const Communicator& communicator, std::function<void()> callback) {
  Lock lock(mutex_);
  std::deque<Watched>& in_flight = queues_.at(&communicator).in_flight;
  if (!in_flight.empty() && !in_flight.back().on_finished) {
    in_flight.back().on_finished = std::move(callback);
    return;
  }
  lock.unlock();
  callback();
}

runtime::TransferState Watchdog::state() {
  const Lock lock(mutex_);
  std::set<int32_t> awaited;
  for (const auto& [key, queue] : queues_) {
    if (!queue.in_flight.empty() && !reason_)
      awaited.insert(queue.ranks.begin(), queue.ranks.end());
  }
  return {.awaited = {awaited.begin(), awaited.end()}, .progress = finished_};
}

bool Watchdog::is_idle() const {
  return std::ranges::all_of(queues_,
                             [](const auto& each) { return each.second.in_flight.empty(); });
}

Duration Watchdog::abort_limit() const { return std::min<Duration>(timeout_, 60s); }

void Watchdog::drain(const Communicator* communicator) {
  Lock lock(mutex_);
  progress_.wait(lock, [&] {
    return reason_ || (communicator ? queues_.at(communicator).in_flight.empty() : is_idle());
  });
}

void Watchdog::release(Communicator& communicator) {
  communicator.begin_abort();
  // The program may count on the memory that this frees.
  static_cast<void>(communicator.wait_for_abort(Clock::now() + abort_limit()));
  const Lock lock(mutex_);
  if (!reason_) queues_.erase(&communicator);
}

bool Watchdog::release_all(TimePoint deadline) {
  Lock lock(mutex_);
  if (queues_.empty()) return true;
  if (!progress_.wait_until(lock, runtime::within_a_century(deadline),
                            [&] { return reason_ ? has_ended_ : is_idle(); })) {
    return false;
  }
  if (reason_) return true;
  if (!release_deadline_) release_deadline_ = Clock::now() + kLongestRelease;
  const TimePoint limit = *release_deadline_;
  const auto queues = queues_;
  lock.unlock();
  for (const auto& [key, queue] : queues) queue.communicator->begin_abort();
  for (const auto& [key, queue] : queues) {
    // No kernels are running, so an abort that takes too long can be abandoned.
    const bool is_free = queue.communicator->wait_for_abort(std::min(deadline, limit));
    if (!is_free && deadline < limit) return false;
  }
  lock.lock();
  if (!reason_) queues_.clear();
  release_deadline_.reset();
  return true;
}

void Watchdog::abort(const std::string& reason, Duration wait_limit) {
  const Lock lock(mutex_);
  if (reason_) return;
  reason_ = reason;
  wait_limit_ = wait_limit;
  aborted_.notify_all();
  progress_.notify_all();
}

void Watchdog::note_peers_notified() {
  const Lock lock(mutex_);
  if (!all_told_at_) all_told_at_ = Clock::now();
  progress_.notify_all();
}

void Watchdog::throw_if_aborted() {
  const Lock lock(mutex_);
  if (reason_) throw Error(*reason_);
}

void Watchdog::close() {
  abort("hvdrun has shut down");
  if (keeper_.joinable()) keeper_.join();
  if (poller_.joinable()) poller_.join();
}

void Watchdog::fail(const std::exception& error) {
  // The job hears first, so that it fails with this cause and not with a consequence.
  hooks_.fail(error);
  abort(error.what());
}

// The thread that polls.

void Watchdog::poll_device() {
  Lock lock(mutex_);
  for (;;) {
    has_work_.wait(lock, [&] { return has_ended_ || !is_idle(); });
    if (has_ended_) return;
    lock.unlock();
    std::this_thread::sleep_for(kPollInterval);
    lock.lock();
    std::vector<const Communicator*> busy;
    for (const auto& [key, queue] : queues_) {
      if (!queue.in_flight.empty()) busy.push_back(key);
    }
    for (const Communicator* communicator : busy) poll(lock, communicator);
  }
}

/// Drops the batches that the device has finished. Only this thread drops batches, and a queue is
/// not removed while it holds any.
void Watchdog::poll(Lock& lock, const Communicator* communicator) {
  Queue& queue = queues_.at(communicator);
  for (bool has_more = true; has_more;) {
    const std::shared_ptr<Completion> oldest = queue.in_flight.front().completion;
    const bool job_has_ended = reason_.has_value();
    lock.unlock();
    bool is_finished = false;
    try {
      is_finished = oldest->check();
      if (!is_finished && !job_has_ended && oldest->event()) queue.communicator->throw_if_failed();
    } catch (const Error& error) {
      if (!job_has_ended) fail(error);
      // Once the batch has failed, only a broken device throws, and such a device writes no more.
      is_finished = job_has_ended && !oldest->is_pending();
    }
    lock.lock();
    if (!is_finished) return;
    const std::function<void()> callback = std::move(queue.in_flight.front().on_finished);
    queue.in_flight.pop_front();
    queue.last_progress = Clock::now();
    ++finished_;
    has_more = !queue.in_flight.empty();
    if (!has_more) progress_.notify_all();
    if (!callback) continue;
    lock.unlock();
    callback();
    lock.lock();
  }
}

// The thread that keeps the deadlines.

void Watchdog::keep_deadlines() {
  Lock lock(mutex_);
  while (!aborted_.wait_for(lock, kDeadlineInterval, [&] { return reason_.has_value(); })) {
    const auto late = std::ranges::find_if(queues_, [&](const auto& each) {
      const Queue& queue = each.second;
      return !queue.in_flight.empty() && Clock::now() - queue.last_progress >= timeout_;
    });
    if (late == queues_.end()) continue;
    // Every rank of the communicator times out, whichever of them is stuck.
    const runtime::FailureError error(
        {.text =
             sformat("{} has not finished an operation in {:g} s: a GPU or the network is stuck\n"
                     "  HVDRUN_GPU_TIMEOUT sets the limit.",
                     late->first->describe(), to_seconds(timeout_))});
    lock.unlock();
    fail(error);
    lock.lock();
  }
  end_kernels(lock);
  has_ended_ = true;
  progress_.notify_all();
  has_work_.notify_all();
}

/// No queue is added or removed once `reason_` is set.
void Watchdog::end_kernels(Lock& lock) {
  const std::string reason = reason_.value_or("");
  const TimePoint heard_at = Clock::now();
  const auto idle = [&] { return is_idle(); };
  progress_.wait_until(lock, heard_at + kLastResults, idle);
  bool used_early = false;
  for (const auto& [key, queue] : queues_) {
    for (const Watched& watched : queue.in_flight) {
      used_early |= watched.completion->fail(reason) && watched.completion->used_early;
    }
  }
  if (used_early) {
    end_process(lock, reason +
                          "\n  With HOROVOD_ENABLE_ASYNC_COMPLETION=1 the program has been given "
                          "results that will now never come, so this process ends.");
  }
  progress_.wait_until(lock, heard_at + wait_limit_, [&] { return all_told_at_ || is_idle(); });
  progress_.wait_until(lock, all_told_at_.value_or(Clock::now()) + kNotice, idle);

  // An abort waits for the communicator's kernels, which may be queued behind those of another
  // communicator. So start all aborts before waiting for any.
  const TimePoint deadline = Clock::now() + abort_limit();
  lock.unlock();
  for (const auto& [key, queue] : queues_) queue.communicator->begin_abort();
  for (const auto& [key, queue] : queues_) {
    static_cast<void>(queue.communicator->wait_for_abort(deadline));
  }
  lock.lock();
  if (progress_.wait_until(lock, runtime::within_a_century(deadline), idle)) return;
  end_process(lock,
              sformat("{}\n  The GPU is still stuck {:g} s after the abort, so this process ends.",
                      reason, to_seconds(abort_limit())));
}

void Watchdog::end_process(Lock& lock, const std::string& why) {
  lock.unlock();
  log_line(LogLevel::kError, why);
  hooks_.report();
  std::_Exit(EXIT_FAILURE);
}

}  // namespace hvdrun::gpu
