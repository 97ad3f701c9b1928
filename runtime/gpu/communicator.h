#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "base/clock.h"
#include "runtime/gpu/device.h"
#include "runtime/gpu/nccl_library.h"

namespace hvdrun::gpu {

/// A communicator of NCCL or RCCL. The executor thread connects and launches; any thread may call
/// the other methods meanwhile.
///
/// Connecting and aborting may never return, so they run on a detached thread that belongs to the
/// communicator. That thread keeps this object alive until begin_abort() has taken effect.
class Communicator {
 public:
  using Call = std::function<nccl::Result(const nccl::Library&, nccl::Comm, StreamHandle)>;

  /// `peers` describes the communicator's ranks, for messages.
  static std::shared_ptr<Communicator> create(const nccl::Library& library, Device& device,
                                              std::string peers, Duration timeout);

  [[nodiscard]] const char* name() const { return library_.name; }
  /// "NCCL among ranks 0-3 on node1"
  [[nodiscard]] std::string describe() const;

  /// One rank calls new_id(), and all ranks call connect() with that id. Both throw Error on a
  /// timeout or an abort.
  nccl::UniqueId new_id();
  void connect(const nccl::UniqueId& id, int index, int size);

  /// Enqueues `calls` in `stream` as one NCCL group, and returns once they are enqueued. It has no
  /// timeout of its own; the Watchdog enforces one.
  void launch(std::span<const Call> calls, StreamHandle stream);

  /// Throws Error if the library has reported an asynchronous error.
  void throw_if_failed();

  /// Starts to abort the communicator, which ends any running kernels and frees its resources.
  /// Calls into the library throw from then on. This never blocks, and makes no call to the driver.
  void begin_abort();
  /// Returns true once the abort has finished, or false at the deadline. A communicator that is
  /// stuck in connecting has no kernels to end, so it counts as aborted.
  [[nodiscard]] bool wait_for_abort(TimePoint deadline);

 private:
  Communicator(const nccl::Library& library, Device& device, std::string peers, Duration timeout)
      : library_(library), device_(device), peers_(std::move(peers)), timeout_(timeout) {}

  void serve();
  void run_on_own_thread(std::function<void()> task, const char* doing);

  nccl::Result enter(const std::function<nccl::Result()>& call, const char* doing);
  nccl::Result poll(const char* doing);
  void complete(const std::function<nccl::Result()>& call, const char* doing);

  const nccl::Library library_;
  Device& device_;
  const std::string peers_;
  const Duration timeout_;

  /// Held during each call to the library, because aborting is safe only while no other thread is
  /// inside such a call.
  std::timed_mutex library_mutex_;
  nccl::Comm comm_ = nullptr;
  nccl::UniqueId id_{};

  std::mutex mutex_;
  std::condition_variable changed_;
  std::packaged_task<void()> task_;
  bool is_connecting_ = false;
  std::atomic<bool> must_abort_ = false;
  bool has_aborted_ = false;
};

}  // namespace hvdrun::gpu
