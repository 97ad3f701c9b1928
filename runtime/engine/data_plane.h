#pragma once

#include <functional>
#include <memory>

#include "runtime/bootstrap/handshake.h"
#include "runtime/cpu/cpu_executor.h"
#include "runtime/diagnosis/timeline.h"
#include "runtime/gpu/gpu_executor.h"
#include "runtime/network/mailbox.h"

namespace hvdrun::runtime {

/// Turns agreed operations into results: it owns the transports and picks the executor.
class DataPlane {
 public:
  /// What it may ask of the engine, from any thread that does not hold the engine's lock.
  struct Hooks {
    std::function<void(Mail)> post;
    std::function<void(int32_t process_set)> gpu_batch_done;
    std::function<void(const std::exception& why)> fail;  ///< aborts the job
    std::function<void()> report;  ///< tells the launcher why the job has ended
  };

  /// Without `network`, Gloo goes between hosts.
  DataPlane(const Connection& connection, const NetworkFactory& network, Timeline& timeline,
            Hooks hooks);

  /// On the submitting thread, without the engine's lock, before the request is sent off.
  void prepare(Request& request);

  /// These two are called one at a time, in the agreed order, and throw if a transport fails. With
  /// `report`, a batch on a GPU ends in Hooks::gpu_batch_done.
  void run(const Work& work, bool report);
  void set_up_gpu(const Members& members, bool open) {
    open ? gpu_.open(members) : gpu_.close(members);
  }

  /// Waits for the GPU work that run() has left in the streams, which peers depend on.
  void drain() { gpu_.watchdog().drain(); }
  [[nodiscard]] bool is_drained() { return gpu_.watchdog().state().awaited.empty(); }
  /// After a round: frees the GPU's communicators. False at the deadline: call it again then.
  [[nodiscard]] bool release_gpu(TimePoint deadline) { return gpu_.close_all(deadline); }
  /// No hook is called after this.
  void close() { gpu_.watchdog().close(); }

  // These may be called from any thread, also under the engine's lock.
  /// The other ranks learn of the abort within `peer_timeout`, even if rank 0 cannot tell them.
  void abort(const std::string& reason, Duration peer_timeout);
  void note_all_told_of_abort() { gpu_.watchdog().note_all_told(); }
  [[nodiscard]] TransferState state();
  void deliver(Mail mail) { mailbox_.deliver(std::move(mail)); }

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
