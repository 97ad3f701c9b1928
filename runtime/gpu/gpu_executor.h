#pragma once

#include <atomic>
#include <map>
#include <set>

#include "base/log.h"
#include "runtime/cpu/cpu_executor.h"
#include "runtime/gpu/item.h"
#include "runtime/gpu/route.h"
#include "runtime/gpu/watchdog.h"
#include "runtime/ops/executor.h"

namespace hvdrun::gpu {

/// Runs batches on GPU tensors, through NCCL or RCCL where possible and otherwise through host
/// memory. run() returns once the work is enqueued in a stream.
///
/// Each process set has a stream and a communicator on the first GPU that the rank uses. Ranks
/// launch the batches that they share in the same order, so overlapping sets cannot deadlock, even
/// if the GPU runs their kernels one at a time.
class GpuExecutor : public runtime::Executor {
 public:
  /// Touches no GPU yet. Throws InputError for a bad setting.
  GpuExecutor(runtime::CpuExecutor& host, runtime::Roster roster, int rank, Watchdog::Hooks hooks);

  /// Attaches a RequestState to a request with GPU tensors. Call it on the submitting thread.
  /// Throws StatusError.
  void prepare(runtime::Request& request);

  void run(const runtime::Work& work) override;
  [[nodiscard]] std::string_view route(const runtime::Work& work) const override;
  /// Calls `callback`, on any thread, once the GPU has finished the set's batches so far.
  void when_finished(const runtime::Members& members, std::function<void()> callback);

  /// These open and close a process set's communicator. All members must call them at the same
  /// point in their sequence of batches. A collective opens the communicator by itself, but a send
  /// or a receive cannot, since it involves only two members.
  void open(const runtime::Members& members);
  void close(const runtime::Members& members);
  /// Closes all communicators, after the rank has left its round. Returns false at the deadline,
  /// and must then be called again.
  [[nodiscard]] bool close_all(TimePoint deadline);

  /// Thread-safe.
  Watchdog& watchdog() { return watchdog_; }

 private:
  struct SetState {
    StreamHandle stream = nullptr;
    /// Null if the set's tensors go through host memory.
    std::shared_ptr<Communicator> communicator;
    bool has_route = false;
    int staged_pairs = 0;
  };

  SetState& state_of(const runtime::Members& members);
  void choose_route_for(const runtime::Members& members, SetState& set);
  [[nodiscard]] RankSupport probe_support(nccl::Library& library) const;
  void connect(const runtime::Members& members, SetState& set, const nccl::Library& library);

  /// Whether the batch can run on the device, and not through host memory.
  bool stays_on_device(const runtime::Work& work, Items items, SetState& set);
  void run_batch(const runtime::Work& work, SetState& set);
  void run_on_device(std::vector<Item> items, const runtime::Members& members, const SetState& set,
                     Communicator* communicator);

  /// Logs `message` if this rank is the first of `members`, unless this rank has already called
  /// say_once() with the same `topic`.
  void say_once(const runtime::Members& members, const std::string& topic, LogLevel level,
                const std::string& message);

  runtime::CpuExecutor& host_;
  const runtime::Roster roster_;
  const int rank_;
  const GpuSettings settings_;
  std::atomic<Device*> first_device_ = nullptr;
  /// The executor thread's copy of `first_device_`. The copy does not change during a step.
  Device* device_ = nullptr;
  std::map<runtime::Members, SetState> sets_;
  std::set<std::string> said_;
  Watchdog watchdog_;
};

}  // namespace hvdrun::gpu
