#pragma once

#include <functional>
#include <memory>

#include "runtime/bootstrap/handshake.h"
#include "runtime/cpu/cpu_executor.h"
#include "runtime/diagnosis/timeline.h"
#include "runtime/gpu/gpu_executor.h"
#include "runtime/network/mailbox.h"

namespace hvdrun::runtime {

/// Executes agreed operations. Owns the transports, and picks the CPU or the GPU executor.
class DataPlane {
 public:
  /// Callbacks into the engine. They may be called from any thread that does not hold the engine's
  /// lock.
  struct Hooks {
    std::function<void(RelayedMessage)> post;
    std::function<void(int32_t process_set)> gpu_batch_done;
    std::function<void(const std::exception& why)> fail;  ///< Aborts the job.
    std::function<void()> report;  ///< Tells the launcher why the job has ended.
  };

  /// If `network` is empty, Gloo carries the data between hosts.
  DataPlane(const Connection& connection, const NetworkFactory& network, Timeline& timeline,
            Hooks hooks);

  /// Call on the submitting thread, without the engine's lock, before the request is sent to the
  /// coordinator.
  void prepare(Request& request);

  /// Calls to run() and set_up_gpu() must not overlap, and must follow the agreed order. Both throw
  /// if a transport fails. With `report`, Hooks::gpu_batch_done is called when a GPU batch
  /// finishes.
  void run(const Work& work, bool report);
  void set_up_gpu(const Members& members, bool open) {
    open ? gpu_.open(members) : gpu_.close(members);
  }

  /// Waits for the GPU work that run() has enqueued, because peers depend on that work.
  void drain() { gpu_.watchdog().drain(); }
  [[nodiscard]] bool is_drained() { return gpu_.watchdog().state().awaited.empty(); }
  /// Frees the GPU communicators after a round. Returns false if the deadline passes first; call it
  /// again in that case.
  [[nodiscard]] bool release_gpu(TimePoint deadline) { return gpu_.close_all(deadline); }
  /// No hook is called after this.
  void close() { gpu_.watchdog().close(); }

  // The methods below may be called from any thread, with or without the engine's lock.
  /// Makes current and later transfers fail. `peer_timeout` bounds the time until the other ranks
  /// learn of the abort, even if rank 0 cannot tell them.
  void abort(const std::string& reason, Duration peer_timeout);
  void note_all_told_of_abort() { gpu_.watchdog().note_peers_notified(); }
  [[nodiscard]] TransferState state();
  void deliver(RelayedMessage mail) { mailbox_.deliver(std::move(mail)); }

  [[nodiscard]] Network& network() const { return fabric_.network(); }
  void log_traffic() { fabric_.log_traffic(rank_); }

 private:
  void take_payload(const Task& task, const Members& members) const;

  int rank_;
  Roster sharing_;
  Timeline& timeline_;
  Hooks hooks_;
  Mailbox mailbox_;
  Fabric fabric_;
  CpuExecutor cpu_;
  gpu::GpuExecutor gpu_;
};

}  // namespace hvdrun::runtime
