#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "runtime/gpu/completion.h"
#include "runtime/ops/messages.h"

namespace hvdrun::gpu {

/// Monitors the batches in flight on each communicator. On an error, a timeout or abort(), it fails
/// those batches and aborts their kernels, which would otherwise run for ever.
///
/// Any call to the driver can block behind a stuck kernel. So one thread polls the device, and a
/// second thread, which never calls the driver, enforces the timeouts and performs the abort. Both
/// threads start with the first communicator. Thread-safe.
class Watchdog {
 public:
  /// The hooks run on the watchdog's threads, without its lock held.
  struct Hooks {
    /// Ends the job.
    std::function<void(const std::exception&)> fail;
    /// Reports why the job has ended, before the watchdog ends this process.
    std::function<void()> report;
  };

  Watchdog(Duration timeout, Hooks hooks) : timeout_(timeout), hooks_(std::move(hooks)) {}
  ~Watchdog() { close(); }

  /// adopt() and watch() throw Error after an abort.
  void adopt(std::shared_ptr<Communicator> communicator, runtime::Members ranks);
  /// Call this before launching the batch. The batch's timeout starts when the communicator's
  /// previous batch finishes, or now if none is in flight.
  void watch(const Communicator& communicator, std::shared_ptr<Completion> completion);

  /// Calls `callback` once the batches now in flight on the communicator have finished. If they
  /// never finish, it is never called.
  void when_finished(const Communicator& communicator, std::function<void()> callback);
  /// Returns the ranks that take part in the batches in flight, and the number of finished batches.
  [[nodiscard]] runtime::TransferState state();

  /// Waits until no batch is in flight on `communicator`, or on any communicator if it is null. An
  /// abort also ends the wait.
  void drain(const Communicator* communicator = nullptr);
  /// Frees a communicator that none of its ranks has work on.
  void release(Communicator& communicator);
  /// Frees all communicators. After an abort, waits until no kernel can write to a tensor any more.
  /// Returns false at the deadline, and must then be called again.
  [[nodiscard]] bool release_all(TimePoint deadline);

  /// Starts an abort, without blocking. Aborted kernels can pass garbage to their peers, so kernels
  /// in flight are aborted only after note_peers_notified(), or after `wait_limit` has passed.
  void abort(const std::string& reason, Duration wait_limit = {});
  /// Records that the other ranks have been sent the news that the job has ended. May be called
  /// before abort().
  void note_peers_notified();
  void throw_if_aborted();
  /// Aborts, and waits for the threads.
  void close();

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Watched {
    std::shared_ptr<Completion> completion;
    std::function<void()> on_finished;
  };
  struct Queue {
    std::shared_ptr<Communicator> communicator;
    runtime::Members ranks;
    std::deque<Watched> in_flight;
    TimePoint last_progress;
  };

  [[nodiscard]] bool is_idle() const;
  /// How long an abort may take.
  [[nodiscard]] Duration abort_limit() const;
  void fail(const std::exception& error);

  void poll_device();
  void poll(Lock& lock, const Communicator* communicator);

  void keep_deadlines();
  void end_kernels(Lock& lock);
  [[noreturn]] void end_process(Lock& lock, const std::string& why);

  const Duration timeout_;
  const Hooks hooks_;
  std::mutex mutex_;
  std::condition_variable has_work_;  // Wakes the polling thread.
  std::condition_variable progress_;  // A queue has become empty, or the kernels have been ended.
  std::condition_variable aborted_;
  std::map<const Communicator*, Queue> queues_;
  uint64_t finished_ = 0;
  std::optional<std::string> reason_;
  std::optional<TimePoint> all_told_at_;
  Duration wait_limit_{};
  std::optional<TimePoint> release_deadline_;
  bool has_ended_ = false;
  std::thread poller_;
  std::thread keeper_;
};

}  // namespace hvdrun::gpu
