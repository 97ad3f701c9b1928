#include "runtime/cpu/local_transport.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>

#include "base/error.h"
#include "runtime/control/fiber.h"
#include "runtime/control/spin.h"

namespace hvdrun::runtime {
namespace {

/// Sized so that two rings and the data being processed fit a core's private cache.
size_t ring_bytes_for(size_t ranks) {
  constexpr size_t kHostBudget = size_t{32} << 20;
  return std::clamp(std::bit_floor(kHostBudget / (ranks * ranks)), size_t{16} << 10,
                    size_t{256} << 10);
}

}  // namespace

size_t LocalTransport::memory_bytes(size_t ranks) {
  return ranks * sizeof(Doorbell) + ranks * ranks * Ring::footprint(ring_bytes_for(ranks));
}

LocalTransport::LocalTransport(const Fd& memory, Members neighbours, int rank)
    : neighbours_(std::move(neighbours)),
      self_(index_in(neighbours_, rank)),
      ring_bytes_(ring_bytes_for(neighbours_.size())),
      memory_(memory, memory_bytes(neighbours_.size())),
      writers_(neighbours_.size(), RingWriter(ring_bytes_)) {}

LocalTransport::Doorbell& LocalTransport::doorbell(int neighbour) const {
  return reinterpret_cast<Doorbell*>(memory_.data())[neighbour];
}

Ring LocalTransport::ring(int from, int to) const {
  const size_t ranks = neighbours_.size();
  std::byte* const rings = memory_.data() + ranks * sizeof(Doorbell);
  return {rings + (from * ranks + to) * Ring::footprint(ring_bytes_), ring_bytes_};
}

template <typename Piece>
void LocalTransport::sort_into_lanes(std::span<const Piece> pieces,
                                     std::vector<Lane<Piece>>& lanes) const {
  lanes.clear();
  for (const Piece& piece : pieces) {
    const int other = index_in(neighbours_, piece.peer);
    const auto lane = std::find_if(lanes.begin(), lanes.end(),
                                   [&](const auto& known) { return known.neighbour == other; });
    if (lane != lanes.end()) {
      lane->pieces.push_back(piece);
    } else {
      lanes.push_back(
          {other, std::is_same_v<Piece, Send> ? ring(self_, other) : ring(other, self_), {piece}});
    }
  }
}

/// Moves one slice of the lane's current piece, not past offset `limit`.
template <typename Piece, typename Move>
bool LocalTransport::advance(Lane<Piece>& lane, size_t limit, Move move) {
  constexpr bool kSending = std::is_same_v<Piece, Send>;
  if (lane.current == lane.pieces.size()) return false;
  const Piece& piece = lane.pieces[lane.current];
  const std::span<std::byte> stretch = kSending ? lane.ring.writable() : lane.ring.readable();
  const size_t bytes =
      std::min({stretch.size(), kSliceBytes, std::min(limit, piece.bytes) - lane.offset});
  if (bytes == 0) return false;
  move(piece.data + lane.offset, stretch.data(), bytes);
  kSending ? lane.ring.wrote(padded(bytes)) : lane.ring.consumed(padded(bytes));
  wake(lane.neighbour);
  lane.offset += bytes;
  if (lane.offset == piece.bytes) {
    ++lane.current;
    lane.offset = 0;
    --pieces_left_;
  }
  return true;
}

bool LocalTransport::advance_all(const Reduce* reduce) {
  bool moved = false;
  for (Lane<Send>& lane : outgoing_) {
    moved |= advance(lane, SIZE_MAX, [&](const std::byte* data, std::byte* slot, size_t bytes) {
      writers_[lane.neighbour].copy(slot, data, bytes);
    });
  }
  // An allgather copies the very slice that it has just sent, which is still in the cache.
  if (moved || pieces_left_ == 0) moved |= copy_slice();
  // In a reduction no lane overtakes the one before, so the order of the sum never varies.
  size_t limit = SIZE_MAX;
  for (Lane<Receive>& lane : incoming_) {
    moved |= advance(lane, limit, [&](std::byte* data, const std::byte* slot, size_t bytes) {
      if (reduce == nullptr) {
        copy_bytes(data, slot, bytes);
        return;
      }
      const std::byte* so_far = &lane == incoming_.data() ? reduce->own + lane.offset : data;
      reduce->accumulator->combine(lane.offset, data, so_far, slot, bytes);
    });
    if (reduce != nullptr && lane.current == 0) limit = lane.offset;
  }
  return moved;
}

bool LocalTransport::copy_slice() {
  if (copies_.empty()) return false;
  const Copy& copy = copies_.front();
  const size_t bytes = std::min(kSliceBytes, copy.bytes - copied_);
  copy_bytes(copy.to + copied_, copy.from + copied_, bytes);
  copied_ += bytes;
  if (copied_ == copy.bytes) {
    copies_ = copies_.subspan(1);
    copied_ = 0;
  }
  return true;
}

void LocalTransport::exchange(std::span<const Send> sends, std::span<const Receive> receives,
                              const Reduce* reduce, std::span<const Copy> copies) {
  copies_ = copies;
  copied_ = 0;
  sort_into_lanes(sends, outgoing_);
  sort_into_lanes(receives, incoming_);
  pieces_left_ = sends.size() + receives.size();
  drive([&] { return pieces_left_ == 0 && copies_.empty(); }, [&] { return advance_all(reduce); });
}

void LocalTransport::drive(const std::function<bool()>& finished,
                           const std::function<bool()>& step) {
  for (Spin spin; !finished();) {
    if (aborted_) throw Error("aborted");
    if (step()) {
      steps_.store(steps_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
      spin.restart();
    } else if (!spin.pause()) {
      Fiber::pause_if_late();
      sleep(step);
    }
  }
}

void LocalTransport::sleep(const std::function<bool()>& step) {
  const auto publish = [&](Members ranks) {
    const std::lock_guard lock(mutex_);
    awaited_while_asleep_ = std::move(ranks);
  };
  std::atomic<uint32_t>& asleep = doorbell(self_).asleep;
  asleep = 1;
  if (step()) {
    ++steps_;
  } else if (!aborted_) {
    const auto time = std::chrono::nanoseconds(std::max(Fiber::deadline() - Clock::now(), {}));
    const timespec limit{time.count() / std::nano::den, time.count() % std::nano::den};
    publish(awaited());
    ::syscall(SYS_futex, &asleep, FUTEX_WAIT, 1, &limit);
    publish({});
  }
  asleep = 0;
}

Members LocalTransport::awaited() const {
  Members ranks;
  const auto add_unfinished = [&](const auto& lanes) {
    for (const auto& lane : lanes) {
      if (lane.current < lane.pieces.size()) ranks.push_back(neighbours_[lane.neighbour]);
    }
  };
  add_unfinished(outgoing_);
  add_unfinished(incoming_);
  for (const PendingPart& pending : pending_parts_) {
    const bool owes_operand = own_bytes_left_ > 0 && pending.theirs.readable().empty();
    if (owes_operand || pending.collected < pending.part.bytes) ranks.push_back(pending.part.owner);
  }
  return ranks;
}

TransferState LocalTransport::state() const {
  const std::lock_guard lock(mutex_);
  return {.awaited = awaited_while_asleep_, .progress = steps_};
}

void LocalTransport::wake(int neighbour) const {
  std::atomic<uint32_t>& asleep = doorbell(neighbour).asleep;
  if (asleep != 0 && asleep.exchange(0) != 0) ::syscall(SYS_futex, &asleep, FUTEX_WAKE, 1);
}

void LocalTransport::abort() {
  aborted_ = true;
  wake(self_);
}

bool LocalTransport::advance(PendingPart& pending) {
  const size_t answered = std::min(pending.ring.consumed_since(pending.origin), pending.sent);
  const std::span<std::byte> results = pending.ring.stretch(
      pending.origin + pending.collected, std::min(answered - pending.collected, kSliceBytes));
  if (!results.empty()) {
    copy_bytes(pending.part.out + pending.collected, results.data(), results.size());
    pending.collected += results.size();
  }
  const std::span<std::byte> room = pending.ring.writable();
  const size_t bytes = std::min({room.size(), kSliceBytes, pending.part.bytes - pending.sent,
                                 ring_bytes_ - (pending.sent - pending.collected)});
  if (bytes == 0) return !results.empty();
  writers_[pending.neighbour].copy(room.data(), pending.part.in + pending.sent, bytes);
  pending.ring.wrote(padded(bytes));
  pending.sent += bytes;
  wake(pending.neighbour);
  return true;
}

size_t LocalTransport::answer(const Part& own, size_t done, const Reduction& reduction) {
  size_t bytes = std::min(kSliceBytes, own.bytes - done);
  for (const PendingPart& pending : pending_parts_) {
    bytes = std::min(bytes, pending.theirs.readable().size());
  }
  if (bytes == 0) return 0;
  Accumulator accumulator(reduction, bytes);
  std::byte* const result = own.out + done;
  const std::byte* so_far = own.in + done;
  for (const PendingPart& pending : pending_parts_) {
    accumulator.combine(0, result, std::exchange(so_far, result), pending.theirs.readable().data(),
                        bytes);
  }
  accumulator.finish(result);
  for (PendingPart& pending : pending_parts_) {
    copy_bytes(pending.theirs.readable().data(), result, bytes);
    pending.theirs.consumed(padded(bytes));
    wake(pending.neighbour);
  }
  return bytes;
}

// Each part's owner writes the result back into the slots that brought it the operands, so a cache
// line crosses between two cores twice, not four times.
void LocalTransport::allreduce(const Part& own, std::span<const Part> others,
                               const Reduction& reduction) {
  pending_parts_.clear();
  for (const Part& part : others) {
    const int neighbour = index_in(neighbours_, part.owner);
    const Ring out = ring(self_, neighbour);
    pending_parts_.push_back({part, neighbour, out, ring(neighbour, self_), out.written()});
  }
  own_bytes_left_ = own.bytes;
  const auto finished = [&] {
    return own_bytes_left_ == 0 &&
           std::ranges::all_of(pending_parts_, [](const PendingPart& pending) {
             return pending.collected == pending.part.bytes;
           });
  };
  drive(finished, [&] {
    bool moved = false;
    for (PendingPart& pending : pending_parts_) moved |= advance(pending);
    const size_t answered = answer(own, own.bytes - own_bytes_left_, reduction);
    own_bytes_left_ -= answered;
    return moved || answered > 0;
  });
}

}  // namespace hvdrun::runtime
