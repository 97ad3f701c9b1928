#include "runtime/host/local_transport.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "base/error.h"
#include "runtime/spin.h"

namespace hvdrun::runtime {
namespace {

/// Two rings and the data at hand fit a core's own cache.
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
      memory_(memory, memory_bytes(neighbours_.size())) {}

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
    moved |= advance(lane, SIZE_MAX, [](const std::byte* data, std::byte* slot, size_t bytes) {
      std::memcpy(slot, data, bytes);
    });
  }
  // In a reduction no lane overtakes the one before, so the order of the sum never varies.
  size_t limit = SIZE_MAX;
  for (Lane<Receive>& lane : incoming_) {
    moved |= advance(lane, limit, [&](std::byte* data, const std::byte* slot, size_t bytes) {
      if (reduce == nullptr) {
        std::memcpy(data, slot, bytes);
        return;
      }
      const std::byte* so_far = &lane == incoming_.data() ? reduce->own + lane.offset : data;
      reduce->accumulator->combine(lane.offset, data, so_far, slot, bytes);
    });
    if (reduce != nullptr && lane.current == 0) limit = lane.offset;
  }
  return moved;
}

void LocalTransport::exchange(std::span<const Send> sends, std::span<const Receive> receives,
                              const Reduce* reduce) {
  sort_into_lanes(sends, outgoing_);
  sort_into_lanes(receives, incoming_);
  pieces_left_ = sends.size() + receives.size();
  drive([&] { return pieces_left_ == 0; }, [&] { return advance_all(reduce); });
}

void LocalTransport::drive(const std::function<bool()>& finished,
                           const std::function<bool()>& step) {
  std::atomic<uint32_t>& asleep = doorbell(self_).asleep;
  for (Spin spin; !finished();) {
    if (aborted_) throw Error("aborted");
    if (step()) {
      spin.restart();
    } else if (!spin.pause()) {
      asleep = 1;
      if (!aborted_ && !step()) ::syscall(SYS_futex, &asleep, FUTEX_WAIT, 1, nullptr);
      asleep = 0;
    }
  }
}

void LocalTransport::wake(int neighbour) const {
  std::atomic<uint32_t>& asleep = doorbell(neighbour).asleep;
  if (asleep != 0 && asleep.exchange(0) != 0) ::syscall(SYS_futex, &asleep, FUTEX_WAKE, 1);
}

void LocalTransport::abort() {
  aborted_ = true;
  wake(self_);
}

}  // namespace hvdrun::runtime
