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
#include <vector>

#include "runtime/gpu/communicator.h"
#include "runtime/gpu/request_state.h"
#include "runtime/ops/messages.h"

namespace hvdrun::gpu {

/// Owns the communicators and watches what they have been given, since no thread waits for it. On
/// a fault, a missed deadline or abort(), it ends their kernels, which would otherwise block the
/// framework's streams for ever. Its thread starts with the first communicator and sleeps while
/// nothing is in flight. Thread-safe.
class Watchdog {
 public:
  /// Held while communicators are given work. Throws Error after an abort.
  class Launch {
   public:
    explicit Launch(Watchdog& watchdog);
    ~Launch();
    Launch(const Launch&) = delete;
    Launch& operator=(const Launch&) = delete;

   private:
    Watchdog& watchdog_;
  };

  /// `on_fault` runs once at most, on the watchdog's thread.
  Watchdog(Duration timeout, std::function<void(const std::exception&)> on_fault)
      : timeout_(timeout), on_fault_(std::move(on_fault)) {}
  ~Watchdog();

  Communicator& adopt(std::unique_ptr<Communicator> communicator, runtime::Members ranks);
  /// In the order of launch. Its deadline runs from the end of the one before.
  void watch(std::shared_ptr<Completion> completion, Communicator& communicator);
  /// The ranks of the oldest operation in flight, if there is one, and the number finished.
  [[nodiscard]] runtime::TransferState state();

  /// Waits until nothing is in flight, or for an abort.
  void drain();
  /// Does not block.
  void abort(const std::string& reason);
  void throw_if_aborted();

 private:
  struct Watched {
    std::shared_ptr<Completion> completion;
    Communicator* communicator;
  };

  void run();
  /// Drops what has finished, and throws if the oldest of the rest is in trouble.
  void inspect();
  void end_everything();

  const Duration timeout_;
  const std::function<void(const std::exception&)> on_fault_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::shared_ptr<Communicator>> communicators_;
  std::map<const Communicator*, runtime::Members> ranks_;
  std::deque<Watched> in_flight_;
  TimePoint last_progress_;
  uint64_t finished_ = 0;
  std::optional<std::string> reason_;
  bool launching_ = false;
  bool must_end_ = false;
  std::thread thread_;
};

}  // namespace hvdrun::gpu
