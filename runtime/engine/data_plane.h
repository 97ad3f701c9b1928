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
    std::function<void(const std::exception& why)> fail;  ///< aborts the job
  };

  /// Without `network`, Gloo goes between hosts.
  DataPlane(const Connection& connection, const NetworkFactory& network, Timeline& timeline,
            Hooks hooks);

  /// On the submitting thread, without the engine's lock, before the request is sent off.
  void prepare(Request& request);

  /// One call at a time, in the agreed order. Throws if a transport fails.
  void run(const Work& work);

  /// Waits for the GPU work that run() has left in the stream, which peers depend on.
  void drain() { gpu_.drain(); }
  [[nodiscard]] bool is_drained() { return gpu_.state().awaited.empty(); }

  /// From any thread, also under the engine's lock.
  void abort(const std::string& reason);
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
