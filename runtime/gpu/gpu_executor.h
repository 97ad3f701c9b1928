#pragma once

#include <map>
#include <set>

#include "base/log.h"
#include "runtime/cpu/cpu_executor.h"
#include "runtime/gpu/item.h"
#include "runtime/gpu/route.h"
#include "runtime/gpu/watchdog.h"
#include "runtime/ops/executor.h"

namespace hvdrun::gpu {

/// Runs batches on GPU tensors, through NCCL or RCCL where they can serve and through host memory
/// where not. run() returns once the work is in the stream.
///
/// Everything goes into one stream, that of the first GPU which the rank uses. Ranks get the
/// batches they share in one order, so overlapping process sets cannot deadlock there.
class GpuExecutor : public runtime::Executor {
 public:
  /// Touches no GPU yet. `on_fault` must end the job; it is called from another thread. Throws
  /// InputError for a bad setting.
  GpuExecutor(runtime::CpuExecutor& host, runtime::Roster roster, int rank,
              std::function<void(const std::exception&)> on_fault);

  void run(const runtime::Work& work) override;
  /// Operations that the GPU has not finished fail with `reason`.
  void abort(const std::string& reason) { watchdog_.abort(reason); }
  [[nodiscard]] std::string_view route(const runtime::Work& work) const override;

  /// Waits for what the communicators still have to do, which peers depend on, or for an abort.
  void drain() { watchdog_.drain(); }
  /// Of the work in the stream. Thread-safe.
  [[nodiscard]] runtime::TransferState state() { return watchdog_.state(); }

 private:
  [[nodiscard]] runtime::Members group_of(const runtime::Work& work) const;
  std::vector<Item> prepare_items(const runtime::Work& work);
  /// Null where the group has to go through host memory.
  Communicator* communicator_for(const runtime::Members& group);
  Communicator& connect(const runtime::Members& group, const nccl::Library& library);
  void run_on_device(std::vector<Item> items, const runtime::Members& group,
                     Communicator* communicator);
  /// The group's first rank speaks, unless it has been in a group that heard about `topic`.
  void say_once(const runtime::Members& group, const std::string& topic, LogLevel level,
                const std::string& message);

  runtime::CpuExecutor& host_;
  const runtime::Roster roster_;
  const int rank_;
  const GpuSettings settings_;
  Device* device_ = nullptr;
  std::map<runtime::Members, Communicator*> communicators_;
  std::set<std::string> said_;
  Watchdog watchdog_;
};

}  // namespace hvdrun::gpu
