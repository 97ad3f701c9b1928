#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/clock.h"
#include "runtime/ops/failure.h"
#include "runtime/ops/report.h"
#include "runtime/ops/roster.h"
#include "runtime/ops/types.h"

/// The control messages between the ranks and the coordinator, which runs in rank 0. Each link
/// delivers messages in order. A round lasts from init to shutdown, and for one rank it is:
///
///     Hello -> Start, (Submit -> Batch -> BatchDone)..., Leave -> Stop, Drain -> Drained, Released
///
/// Ranks leave individually. Each departure also sends a Drain to the remaining ranks.
///
/// In a large job, Vote and SharedBatch replace Submit and Batch between StartVoting and
/// StopVoting. They pass through the agreement tree; see runtime/agreement/tree_node.h.
namespace hvdrun::runtime {

/// What the ranks must agree on for one operation.
struct Signature {
  hvdrun_op_kind kind = HVDRUN_BARRIER;
  hvdrun_reduction reduction = HVDRUN_SUM;
  hvdrun_device device = HVDRUN_CPU;
  /// In a Submit: these CPU tensors may be matched with GPU tensors. In an Agreed: the data goes
  /// through host memory on all ranks, although some ranks have GPU tensors.
  bool staged = false;
  double prescale = 1;
  double postscale = 1;
  int32_t peer = 0;  ///< The root, the peer of a send or receive, or the process set to remove.
  std::vector<TensorInfo> tensors;
  Members ranks;  ///< The members of the process set to add or find.
  HVDRUN_WIRE_FIELDS(kind, reduction, device, staged, prescale, postscale, peer, tensors, ranks)
  bool operator==(const Signature&) const = default;
};

/// The options that an operation in a context has in addition to its signature; see hvdrun_call.
struct ContextCall {
  std::string label;
  std::string site;
  /// The original shapes of the tensors, which are flattened in the signature. Empty if the tensors
  /// were not flattened.
  std::vector<Shape> shapes;
  std::vector<int64_t> receive_splits;
  int64_t timeout_ms = 0;
  bool any_source = false;
  HVDRUN_WIRE_FIELDS(label, site, shapes, receive_splits, timeout_ms, any_source)

  /// A longer timeout counts as none, so that deadlines cannot overflow.
  static constexpr int64_t kLongestTimeoutMs = int64_t{1} << 40;
  [[nodiscard]] std::optional<Duration> timeout() const {
    if (timeout_ms <= 0 || timeout_ms > kLongestTimeoutMs) return std::nullopt;
    return std::chrono::milliseconds(timeout_ms);
  }
};

struct Hello {
  std::vector<Members> process_sets;
  HVDRUN_WIRE_FIELDS(process_sets)
};

struct Submit {
  uint64_t id = 0;  ///< The sender's id for this operation. Never 0.
  int32_t process_set = 0;
  std::string name;
  Signature signature;
  std::vector<int64_t> splits;
  /// The input itself, if it is small. It is already prescaled, except for an average of integers.
  std::optional<std::string> payload;
  bool exchange = false;  ///< This is half of a send and a receive that were submitted together.
  std::optional<ContextCall> call;
  HVDRUN_WIRE_FIELDS(id, process_set, name, signature, splits, payload, exchange, call)

  [[nodiscard]] bool is_from_any_source() const { return call && call->any_source; }
};

/// Reports a finished batch, so that the coordinator sends the operations it has held for fusion.
struct BatchDone {
  int32_t process_set = 0;
  bool on_gpu = false;  ///< The batch ran on a GPU, and the device has finished it.
  HVDRUN_WIRE_FIELDS(process_set, on_gpu)
};

/// Asks the coordinator to send the GPU operations that it holds for fusion, because a rank is
/// waiting for a GPU operation.
struct Flush {
  int32_t process_set = 0;
  HVDRUN_WIRE_FIELDS(process_set)
};

enum class Leaving : uint8_t {
  kByShutdown,
  kAtExit,
  kToReset,  ///< An elastic worker asks for a new round, so all ranks leave the current round.
};

struct Leave {
  Leaving how = Leaving::kByShutdown;
  HVDRUN_WIRE_FIELDS(how)
};

/// Asks a rank to answer with Drained once it has finished every batch that came before.
struct Drain {
  uint64_t number = 0;
  HVDRUN_WIRE_FIELDS(number)
};

struct Drained {
  uint64_t number = 0;  ///< The number of the Drain being answered.
  HVDRUN_WIRE_FIELDS(number)
};

/// Ends a rank's wait in shutdown or at exit, because no other rank needs that rank any more.
struct Released {
  HVDRUN_WIRE_FIELDS()
};

/// Sent by a rank that has left its round, when its process exits.
struct Exit {
  enum class Kind : uint8_t {
    kFailed,         ///< The exit status is not 0, which ends the job.
    kAfterAllLeave,  ///< The sender waits until all ranks have left the round.
    kAfterAllExit,   ///< The sender waits until every rank is exiting, like MPI_Finalize.
  };
  Kind kind = Kind::kFailed;
  HVDRUN_WIRE_FIELDS(kind)
};

/// Ends the job immediately. Both a rank and the coordinator can send it.
struct Abort {
  Failure cause;
  HVDRUN_WIRE_FIELDS(cause)
};

/// Bytes that the coordinator relays to another rank, such as a listening address. `peer` is the
/// receiver in a message to the coordinator, and the sender in a message from the coordinator.
struct RelayedMessage {
  int32_t peer = 0;
  std::string bytes;
  HVDRUN_WIRE_FIELDS(peer, bytes)
};

struct Start {
  std::string error;
  HVDRUN_WIRE_FIELDS(error)
};

/// One operation that the coordinator has matched, as sent to one rank.
struct Agreed {
  uint64_t id = 0;      ///< The rank's Submit::id, or 0 if the rank is in a join.
  Signature signature;  ///< Taken from the first member that submitted the operation.
  /// For an allgather, the row count of each member, tensor by tensor. For an alltoall, the number
  /// of rows that this rank receives from each member.
  std::vector<int64_t> rows;
  std::optional<std::string> payload;  ///< The complete result, if the inputs were sent inline.
  int32_t value = 0;
  hvdrun_status status = HVDRUN_OK;
  std::string error;
  bool some_joined = false;  ///< Some member is in a join, and contributes no tensors.
  HVDRUN_WIRE_FIELDS(id, signature, rows, payload, value, status, error, some_joined)

  /// Whether the members still have to move data.
  [[nodiscard]] bool needs_transfer() const {
    return status == HVDRUN_OK && !payload && !signature.tensors.empty();
  }
  /// Whether the data is on GPUs and does not have to be staged through host memory.
  [[nodiscard]] bool runs_on_gpu() const {
    return needs_transfer() && signature.device != HVDRUN_CPU && !signature.staged;
  }
};

/// Operations to run together. Several operations in one batch either share a kind, reduction, root
/// and device, or are sends and receives on a GPU. Any two ranks receive the batches that they
/// share in the same order.
struct Batch {
  int32_t process_set = 0;
  bool report = false;  ///< This rank must answer with BatchDone.
  std::vector<Agreed> ops;
  /// Set if the operations have failed because they need a rank that has left or is late.
  std::optional<Failure> departure;
  HVDRUN_WIRE_FIELDS(process_set, report, ops, departure)
};

/// Tells each member of a process set to open or close the set's GPU communicator. The message is
/// ordered with the batches.
struct GpuSetup {
  int32_t process_set = 0;
  bool open = false;
  HVDRUN_WIRE_FIELDS(process_set, open)
};

/// Tells a rank that it gets no more batches in this round.
struct Stop {
  Failure cause;
  HVDRUN_WIRE_FIELDS(cause)
};

/// Begins an epoch, a period in which the ranks send collectives on the global process set as
/// votes.
struct StartVoting {
  uint64_t epoch = 0;
  /// The number of messages with a TreeEffect that the coordinator has received directly from this
  /// rank.
  uint64_t received_directly = 0;
  HVDRUN_WIRE_FIELDS(epoch, received_directly)
};

/// Ends the epoch. A rank that has not withdrawn its votes yet does so on receipt.
struct StopVoting {
  HVDRUN_WIRE_FIELDS()
};

/// Tells a rank's parent that every rank in the sender's subtree has submitted an operation with
/// this name.
struct Vote {
  /// Consecutive ranks whose submissions are identical.
  struct Run {
    uint32_t ranks = 0;
    std::string submit;  ///< An encoded Submit, whose id is kSubmitId.
    HVDRUN_WIRE_FIELDS(ranks, submit)
  };
  static constexpr uint64_t kSubmitId = 1;

  uint64_t epoch = 0;
  uint64_t batches_received = 0;  ///< The lowest count of shared batches received in the subtree.
  std::string name;
  std::vector<Run> runs;  ///< In the order of the ranks.
  HVDRUN_WIRE_FIELDS(epoch, batches_received, name, runs)

  [[nodiscard]] bool covers(int ranks) const {
    int64_t left = ranks;
    for (const Run& run : runs) {
      if (run.ranks == 0) return false;
      left -= run.ranks;
    }
    return left == 0;
  }
};

/// Sent to the coordinator by a rank that stops voting. Holds the rank's unanswered votes, oldest
/// first.
struct Withdrawal {
  struct Entry {
    Submit submit;
    uint32_t waited_ms = 0;
    HVDRUN_WIRE_FIELDS(submit, waited_ms)
  };
  uint64_t batches_received = 0;
  std::vector<Entry> votes;
  HVDRUN_WIRE_FIELDS(batches_received, votes)
};

/// The coordinator's answer to votes, for all ranks. It identifies operations by name, because ids
/// differ between ranks.
struct SharedBatch {
  uint64_t number = 0;        ///< Starts at 1, and continues across rounds.
  bool through_tree = false;  ///< The receiver forwards the batch to its children.
  std::vector<std::string> names;
  Batch batch;
  HVDRUN_WIRE_FIELDS(number, through_tree, names, batch)
};

using ToCoordinator = std::variant<Hello, Submit, BatchDone, Leave, Abort, RelayedMessage, Overdue,
                                   Report, Drained, Exit, Flush, Vote, Withdrawal>;
using ToRank = std::variant<Start, Batch, Stop, Drain, Released, Abort, RelayedMessage, Probe,
                            Awaited, GpuSetup, StartVoting, StopVoting, SharedBatch>;

}  // namespace hvdrun::runtime
