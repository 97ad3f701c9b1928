#include "runtime/gpu/watchdog.h"

#include "base/error.h"
#include "base/log.h"
#include "base/thread.h"
#include "runtime/ops/failure.h"

namespace hvdrun::gpu {
namespace {

constexpr std::chrono::milliseconds kInterval(20);

bool has_result(const Completion& completion, Communicator& communicator) {
  try {
    const bool finished = completion.event->reached();
    communicator.throw_if_failed();
    return finished;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Watchdog::Launch::Launch(Watchdog& watchdog) : watchdog_(watchdog) {
  const std::lock_guard lock(watchdog.mutex_);
  if (watchdog.reason_) throw Error(*watchdog.reason_);
  watchdog.launching_ = true;
}

Watchdog::Launch::~Launch() {
  const std::lock_guard lock(watchdog_.mutex_);
  // A launch that failed half way may have left a kernel in the stream.
  watchdog_.launching_ = std::uncaught_exceptions() > 0;
}

Watchdog::~Watchdog() {
  abort("hvdrun has shut down");
  if (thread_.joinable()) thread_.join();
}

Communicator& Watchdog::adopt(std::unique_ptr<Communicator> communicator, runtime::Members ranks) {
  const std::lock_guard lock(mutex_);
  if (reason_) throw Error(*reason_);
  if (!thread_.joinable()) thread_ = start_thread("hvdrun-gpu", [this] { run(); });
  ranks_.emplace(communicator.get(), std::move(ranks));
  return *communicators_.emplace_back(std::move(communicator));
}

void Watchdog::watch(std::shared_ptr<Completion> completion, Communicator& communicator) {
  const std::lock_guard lock(mutex_);
  if (reason_) throw Error(*reason_);
  if (in_flight_.empty()) {
    last_progress_ = Clock::now();
    changed_.notify_all();
  }
  for (const auto& owned : communicators_) {
    if (owned.get() == &communicator) completion->communicator = owned;
  }
  in_flight_.push_back({std::move(completion), &communicator});
}

runtime::TransferState Watchdog::state() {
  const std::lock_guard lock(mutex_);
  if (in_flight_.empty() || reason_) return {.progress = finished_};
  return {.awaited = ranks_.at(in_flight_.front().communicator), .progress = finished_};
}

void Watchdog::drain() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return in_flight_.empty() || reason_; });
}

void Watchdog::abort(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (reason_) return;
  reason_ = reason;
  // Idle communicators are left to the destructor. The usual abort is a peer's exit after the end
  // of the job, when this process too may be taking the vendor's runtime apart.
  must_end_ = launching_ || !in_flight_.empty();
  changed_.notify_all();
}

void Watchdog::throw_if_aborted() {
  const std::lock_guard lock(mutex_);
  if (reason_) throw Error(*reason_);
}

void Watchdog::run() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return !in_flight_.empty() || reason_; });
    if (changed_.wait_for(lock, kInterval, [&] { return reason_.has_value(); })) break;
    lock.unlock();
    try {
      inspect();
    } catch (const Error& error) {
      // The job hears first, so that it fails with this cause and not with a consequence.
      on_fault_(error);
      abort(error.what());
    }
    lock.lock();
  }
  lock.unlock();
  if (must_end_) end_everything();
}

void Watchdog::inspect() {
  // Only this thread removes entries. It holds no lock in the driver, so abort() never blocks.
  for (std::unique_lock lock(mutex_); !in_flight_.empty();) {
    const Watched oldest = in_flight_.front();
    const TimePoint since = last_progress_;
    lock.unlock();
    const bool finished = oldest.completion->event->reached();
    // A kernel also ends when its communicator has failed.
    oldest.communicator->throw_if_failed();
    if (!finished) {
      if (Clock::now() - since < timeout_) return;
      // Every rank of the communicator times out, whichever of them is stuck.
      throw runtime::FailureError(
          {.text =
               sformat("{} has not finished an operation in {:g} s: a GPU or the network is stuck\n"
                       "  HVDRUN_GPU_TIMEOUT sets the limit.",
                       oldest.communicator->describe(), to_seconds(timeout_))});
    }
    oldest.completion->checked = true;
    lock.lock();
    in_flight_.pop_front();
    ++finished_;
    last_progress_ = Clock::now();
    if (in_flight_.empty()) changed_.notify_all();
  }
}

void Watchdog::end_everything() {
  // Nothing is added once there is a reason.
  for (const Watched& watched : in_flight_) {
    watched.completion->checked = has_result(*watched.completion, *watched.communicator);
    if (watched.completion->checked) continue;
    watched.completion->error = *reason_;
    watched.completion->failed = true;
  }
  // Aborting one waits for its kernels, which may be queued behind another's: so all at once.
  std::vector<std::thread> aborts;
  aborts.reserve(communicators_.size());
  for (const auto& communicator : communicators_) {
    aborts.emplace_back([&communicator] { communicator->abort(); });
  }
  for (std::thread& thread : aborts) thread.join();
}

}  // namespace hvdrun::gpu
