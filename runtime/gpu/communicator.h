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

/// A communicator of NCCL or RCCL. The executing thread connects and launches; any thread may call
/// the other methods meanwhile.
///
/// It has a thread of its own for the two calls that may never return, connecting and aborting.
/// That thread keeps the object alive until begin_abort() has taken effect, and nobody joins it.
class Communicator {
 public:
  using Call = std::function<nccl::Result(const nccl::Library&, nccl::Comm, StreamHandle)>;

  /// `peers` names its ranks in messages.
  static std::shared_ptr<Communicator> create(const nccl::Library& library, Device& device,
                                              std::string peers, Duration timeout);

  [[nodiscard]] const char* name() const { return library_.name; }
  /// "NCCL among ranks 0-3 on node1"
  [[nodiscard]] std::string describe() const;

  /// One rank makes the id, and all connect with it. Both throw at the deadline or on an abort.
  nccl::UniqueId new_id();
  void connect(const nccl::UniqueId& id, int index, int size);

  /// Returns once the calls are in the stream, as one group. The watchdog keeps its deadline.
  void launch(std::span<const Call> calls, StreamHandle stream);

  /// Throws the fault that the library has met in the background, if any.
  void throw_if_failed();

  /// Starts to end its kernels, finished or not, and to free it. Calls throw from then on. This
  /// never blocks, and makes no call to the driver.
  void begin_abort();
  /// Whether the abort is over. A communicator that is stuck in connecting has no kernels to end,
  /// so it counts as aborted.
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

  /// Held in each call to the library, since aborting is safe only while no thread is in one.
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
