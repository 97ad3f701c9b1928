#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "runtime/gpu/communicator.h"

namespace hvdrun::gpu {

/// Tracks whether the GPU has finished one batch. A batch's operations count as done earlier, as
/// soon as they are enqueued. The batch is pending until it has either succeeded (finished
/// without an error) or failed. The event alone cannot show that the results are valid, because
/// an aborted kernel ends like any other. Thread-safe.
class Completion {
 public:
  /// A batch without a communicator depends on no peer, and counts as succeeded at once.
  explicit Completion(std::shared_ptr<Communicator> communicator)
      : communicator_(std::move(communicator)),
        state_(communicator_ ? State::kPending : State::kSucceeded) {}

  /// Call this once, after the batch is enqueued or its launch has failed. `event` marks the end of
  /// the batch, and is null if the device is broken.
  void set_event(SharedEvent event);
  /// Returns null before set_event().
  [[nodiscard]] SharedEvent event() const { return has_event_ ? event_ : nullptr; }

  /// Returns whether the device has finished the batch. If it has and the batch is pending, checks
  /// the communicator for errors and marks the batch as succeeded. Throws Error if the device or
  /// the communicator reports an error.
  bool check();
  /// Marks the batch as failed if it is still pending, and returns whether it did. Call it
  /// only once.
  bool fail(const std::string& reason);

  /// Null if the batch did not go through NCCL or RCCL.
  [[nodiscard]] const Communicator* communicator() const { return communicator_.get(); }
  [[nodiscard]] bool is_pending() const { return state_ == State::kPending; }
  [[nodiscard]] bool has_succeeded() const { return state_ == State::kSucceeded; }
  /// Throws StatusError.
  void throw_if_failed() const;

  /// Set if the program was given the results while the batch was pending.
  std::atomic<bool> used_early = false;

 private:
  enum class State { kPending, kSucceeded, kFailed };

  const std::shared_ptr<Communicator> communicator_;
  std::atomic<State> state_;
  std::string reason_;
  SharedEvent event_;
  std::atomic<bool> has_event_ = false;
};

}  // namespace hvdrun::gpu
