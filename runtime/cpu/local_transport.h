#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include "runtime/control/shared_memory.h"
#include "runtime/cpu/ring_writer.h"
#include "runtime/cpu/transfer.h"
#include "runtime/ops/roster.h"
#include "runtime/ops/types.h"

namespace hvdrun::runtime {

/// Moves data between the ranks of one host, through a shared-memory ring for each ordered pair of
/// ranks. A reduction reads its operands directly from the rings. Not thread-safe, except for
/// abort() and state().
class LocalTransport {
 public:
  static size_t memory_bytes(size_t ranks);

  /// All of `neighbours`, which include `rank`, must pass the same zero-filled memfd.
  LocalTransport(const Fd& memory, Members neighbours, int rank);

  [[nodiscard]] bool reaches(int rank) const { return index_in(neighbours_, rank) >= 0; }

  /// Performs all sends and receives concurrently, and waits for them. No piece may be empty.
  void exchange(std::span<const Send> sends, std::span<const Receive> receives,
                const Reduce* reduce, std::span<const Copy> copies);

  /// `others` must not be empty, and the owner of each of those parts must make the same call. A
  /// part may have zero bytes.
  void allreduce(const Part& own, std::span<const Part> others, const Reduction& reduction);

  /// Makes a current or later call throw soon.
  void abort();

  [[nodiscard]] TransferState state() const;

 private:
  /// The writer publishes at most this many bytes at a time, so that reading overlaps with writing.
  static constexpr size_t kSliceBytes = size_t{32} << 10;
  /// Every piece is padded, which keeps elements whole and aligned in the ring.
  static size_t padded(size_t bytes) { return (bytes + 63) / 64 * 64; }

  struct Doorbell {
    alignas(64) std::atomic<uint32_t> asleep;
  };
  /// What is left to move in one direction with one neighbour.
  template <typename Piece>
  struct Lane {
    int neighbour;
    Ring ring;
    std::vector<Piece> pieces;
    size_t current = 0;
    size_t offset = 0;
  };

  /// A part of an allreduce that another rank reduces. This rank writes its operand to `ring`, and
  /// reads the result back from the same bytes.
  struct PendingPart {
    Part part;
    int neighbour;
    Ring ring;
    Ring theirs;      ///< Carries that rank's operand for this rank's part.
    uint64_t origin;  ///< The position in `ring` at which the part starts.
    size_t sent = 0;
    size_t collected = 0;
  };

  template <typename Piece>
  void sort_into_lanes(std::span<const Piece> pieces, std::vector<Lane<Piece>>& lanes) const;
  template <typename Piece, typename Move>
  bool advance(Lane<Piece>& lane, size_t limit, Move move);
  bool advance_all(const Reduce* reduce);
  bool copy_slice();
  bool advance(PendingPart& pending);
  size_t answer(const Part& own, size_t done, const Reduction& reduction);
  /// Calls `step` until `finished` returns true. `step` returns whether it made progress; when it
  /// did not, drive() spins briefly and then sleeps.
  void drive(const std::function<bool()>& finished, const std::function<bool()>& step);
  void sleep(const std::function<bool()>& step);
  [[nodiscard]] Members awaited() const;
  void wake(int neighbour) const;
  [[nodiscard]] Ring ring(int from, int to) const;
  [[nodiscard]] Doorbell& doorbell(int neighbour) const;

  Members neighbours_;
  int self_;
  size_t ring_bytes_;
  SharedMemory memory_;
  std::atomic<bool> aborted_{false};
  std::vector<RingWriter> writers_;  // One for each neighbour.
  std::vector<Lane<Send>> outgoing_;
  std::vector<Lane<Receive>> incoming_;
  std::span<const Copy> copies_;  // The copies that are not finished.
  size_t copied_ = 0;             // The bytes of copies_.front() already copied.
  size_t pieces_left_ = 0;
  std::vector<PendingPart> pending_parts_;
  size_t own_bytes_left_ = 0;  // The bytes of this rank's allreduce part still to reduce.

  std::atomic<uint64_t> steps_ = 0;
  mutable std::mutex mutex_;
  Members awaited_while_asleep_;  // guarded by mutex_
};

}  // namespace hvdrun::runtime
