#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/ops/types.h"

/// The control messages that diagnose a hang.
namespace hvdrun::runtime {

/// A summary of one operation, for reports that people read.
struct OperationNote {
  uint64_t number = 0;  ///< The operation's position among this rank's submissions since init.
  hvdrun_op_kind kind = HVDRUN_BARRIER;
  std::string name;
  int32_t process_set = 0;
  int32_t peer = 0;
  uint32_t tensors = 0;
  TensorInfo first;
  std::string label;  ///< Empty outside a context.
  HVDRUN_WIRE_FIELDS(number, kind, name, process_set, peer, tensors, first, label)

  /// "allreduce 'allreduce.loss' (float32 [2, 3]) in process set 1"
  [[nodiscard]] std::string text() const;
};

/// What the language binding's inspector reports about the program's threads.
struct Inspection {
  std::string site;           ///< The file and line at which the user's code waits.
  std::string stack;          ///< The main thread's stack.
  std::string other_threads;  ///< The names of the threads that could still submit.
  bool no_thread_waits = false;
  HVDRUN_WIRE_FIELDS(site, stack, other_threads, no_thread_waits)
};

/// A snapshot of a transport's activity, taken from another thread.
struct TransferState {
  std::vector<int32_t> awaited;     ///< The peers being waited for. Empty outside a transfer.
  uint64_t progress = 0;            ///< Grows whenever data moves, even within one message.
  std::vector<int32_t> unanswered;  ///< The peers whose hosts do not acknowledge our packets.
  HVDRUN_WIRE_FIELDS(awaited, progress, unanswered)
};

/// Tells a rank which ranks it is waiting for. The coordinator sends it at each heartbeat while the
/// rank waits in init, in shutdown or at exit.
struct Awaited {
  std::string ranks;  ///< For people: "rank 1 on node2".
  HVDRUN_WIRE_FIELDS(ranks)
};

/// A rank sends this at each heartbeat while it has an overdue operation or transfer, or is
/// leaving.
struct Overdue {
  HVDRUN_WIRE_FIELDS()
};

/// Asks a rank for a Report. The coordinator sends it at each heartbeat while any rank sends
/// Overdue. `round` numbers the probes, and is unrelated to the rounds of a job.
struct Probe {
  uint64_t round = 0;
  HVDRUN_WIRE_FIELDS(round)
};

/// A rank's answer to the Probe with the same `round`.
struct Report {
  uint64_t round = 0;
  uint64_t events = 0;  ///< The number of submissions and completions so far.
  bool busy = false;    ///< The rank has agreed operations that it has not finished.
  std::optional<OperationNote> blocked_in;
  std::optional<OperationNote> oldest_pending;
  std::optional<OperationNote> last_completed;
  std::optional<Inspection> inspection;  ///< Set only if taken since `events` last changed.
  TransferState transfer;
  uint32_t stuck_seconds = 0;  ///< How long the rank's agreed operations have made no progress.
  HVDRUN_WIRE_FIELDS(round, events, busy, blocked_in, oldest_pending, last_completed, inspection,
                     transfer, stuck_seconds)
};

}  // namespace hvdrun::runtime
