#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/ops/types.h"

/// The messages that find out why a job stands still.
namespace hvdrun::runtime {

/// One operation as a person would know it.
struct OperationNote {
  uint64_t number = 0;  ///< it was this rank's n-th since init
  hvdrun_op_kind kind = HVDRUN_BARRIER;
  std::string name;
  int32_t process_set = 0;
  int32_t peer = 0;
  uint32_t tensors = 0;
  TensorInfo first;
  std::string label;  ///< in a context
  HVDRUN_WIRE_FIELDS(number, kind, name, process_set, peer, tensors, first, label)

  /// "allreduce 'allreduce.loss' (float32 [2, 3]) in process set 1"
  [[nodiscard]] std::string text() const;
};

/// What the program's language says of its threads.
struct Inspection {
  std::string site;           ///< the user's file and line that waits
  std::string stack;          ///< of the main thread
  std::string other_threads;  ///< the names of those that could still submit
  bool no_thread_waits = false;
  HVDRUN_WIRE_FIELDS(site, stack, other_threads, no_thread_waits)
};

/// What a transport is doing, as another thread sees it.
struct TransferState {
  std::vector<int32_t> awaited;     ///< The peers that it waits for now. None outside a transfer.
  uint64_t progress = 0;            ///< Grows whenever data moves, within a long piece too.
  std::vector<int32_t> unanswered;  ///< The peers whose hosts do not acknowledge what it sends.
  HVDRUN_WIRE_FIELDS(awaited, progress, unanswered)
};

/// From the coordinator, at each heartbeat while a rank waits in init, in shutdown or at exit.
struct Awaited {
  std::string ranks;  ///< For people: "rank 1 on node2".
  HVDRUN_WIRE_FIELDS(ranks)
};

/// From a rank, at each heartbeat while work of its own is overdue or it is leaving.
struct Overdue {
  HVDRUN_WIRE_FIELDS()
};

/// From the coordinator, at each heartbeat while any rank says so.
struct Probe {
  uint64_t round = 0;
  HVDRUN_WIRE_FIELDS(round)
};

/// A rank's answer.
struct Report {
  uint64_t round = 0;
  uint64_t events = 0;  ///< submissions and completions so far
  bool busy = false;    ///< it has agreed work to do
  std::optional<OperationNote> blocked_in;
  std::optional<OperationNote> oldest_pending;
  std::optional<OperationNote> last_completed;
  std::optional<Inspection> inspection;  ///< made since the last event
  TransferState transfer;
  uint32_t stuck_seconds = 0;  ///< For how long its agreed work has got nowhere.
  HVDRUN_WIRE_FIELDS(round, events, busy, blocked_in, oldest_pending, last_completed, inspection,
                     transfer, stuck_seconds)
};

}  // namespace hvdrun::runtime
