#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "runtime/gpu/communicator.h"

namespace hvdrun::gpu {

/// The end of one batch on the GPU, which comes after its operations count as done. A kernel that
/// is aborted ends like any other, so the event alone does not show that there is a result.
/// Thread-safe.
class Completion {
 public:
  /// A batch without a communicator depends on no peer, and is sound from the start.
  explicit Completion(std::shared_ptr<Communicator> communicator)
      : communicator_(std::move(communicator)),
        verdict_(communicator_ ? Verdict::kOpen : Verdict::kSound) {}

  /// Once, when the batch is in its stream or its launch has failed. Null if the device is broken.
  void set_event(SharedEvent event);
  /// Null until then.
  [[nodiscard]] SharedEvent event() const { return has_event_ ? event_ : nullptr; }

  /// Whether the device has finished. If so, and the verdict is still open, it asks the
  /// communicator and declares the batch sound. Throws Error for a fault of either.
  bool check();
  /// Gives the verdict, unless there is one. True if the batch has now failed. Call it only once.
  bool fail(const std::string& reason);

  /// Null if the batch did not go through NCCL or RCCL.
  [[nodiscard]] const Communicator* communicator() const { return communicator_.get(); }
  [[nodiscard]] bool is_open() const { return verdict_ == Verdict::kOpen; }
  [[nodiscard]] bool is_sound() const { return verdict_ == Verdict::kSound; }
  /// Throws StatusError.
  void throw_if_failed() const;

  /// Set if the program was given the results while the verdict was open.
  std::atomic<bool> used_early = false;

 private:
  enum class Verdict { kOpen, kSound, kFailed };

  const std::shared_ptr<Communicator> communicator_;
  std::atomic<Verdict> verdict_;
  std::string reason_;
  SharedEvent event_;
  std::atomic<bool> has_event_ = false;
};

}  // namespace hvdrun::gpu
