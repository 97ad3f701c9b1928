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

/// Watches the batches that the communicators have been given. On a fault, a missed deadline or
/// abort(), it fails those batches and ends their kernels, which would otherwise run for ever.
///
/// Any call to the driver can block behind a stuck kernel. So one thread polls the device, and
/// another, which never calls the driver, keeps the deadlines and aborts. Both start with the first
/// communicator. Thread-safe.
class Watchdog {
 public:
  /// They run on the watchdog's threads, without its lock.
  struct Hooks {
    /// Ends the job.
    std::function<void(const std::exception&)> fail;
    /// Reports why the job has ended, before the watchdog ends this process.
    std::function<void()> report;
  };

  Watchdog(Duration timeout, Hooks hooks) : timeout_(timeout), hooks_(std::move(hooks)) {}
  ~Watchdog() { close(); }

  /// These two throw Error after an abort.
  void adopt(std::shared_ptr<Communicator> communicator, runtime::Members ranks);
  /// Before the launch. The deadline runs from the end of the communicator's batch before it.
  void watch(const Communicator& communicator, std::shared_ptr<Completion> completion);

  /// Calls `callback` once the batches that the communicator has now are finished, or never.
  void when_finished(const Communicator& communicator, std::function<void()> callback);
  /// The ranks of the batches in flight, and the number finished.
  [[nodiscard]] runtime::TransferState state();

  /// Waits until nothing is in flight on that communicator, or on any, or for an abort.
  void drain(const Communicator* communicator = nullptr);
  /// Frees a communicator that none of its ranks has work on.
  void release(Communicator& communicator);
  /// Frees them all. After an abort it waits until no kernel can write to a tensor any more. False
  /// at the deadline: call it again then.
  [[nodiscard]] bool release_all(TimePoint deadline);

  /// Does not block. Kernels in flight are ended only after note_all_told(), or after `patience`.
  void abort(const std::string& reason, Duration patience = {});
  /// The other ranks are hearing now that the job has ended. It may come before abort().
  void note_all_told();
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
  Duration patience_{};
  std::optional<TimePoint> release_deadline_;
  bool has_ended_ = false;
  std::thread poller_;
  std::thread keeper_;
};

}  // namespace hvdrun::gpu
