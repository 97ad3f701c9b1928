// An allreduce within a host. Each part's owner writes the result back into the very slots that
// brought it the operands, so a cache line crosses between two cores twice, not four times.

#include <cstring>

#include "runtime/host/local_transport.h"

namespace hvdrun::runtime {

bool LocalTransport::advance(Errand& errand) const {
  const size_t answered = std::min(errand.ring.consumed_since(errand.origin), errand.sent);
  const std::span<std::byte> results = errand.ring.stretch(
      errand.origin + errand.collected, std::min(answered - errand.collected, kSliceBytes));
  if (!results.empty()) {
    std::memcpy(errand.part.out + errand.collected, results.data(), results.size());
    errand.collected += results.size();
  }
  const std::span<std::byte> room = errand.ring.writable();
  const size_t bytes = std::min({room.size(), kSliceBytes, errand.part.bytes - errand.sent,
                                 ring_bytes_ - (errand.sent - errand.collected)});
  if (bytes == 0) return !results.empty();
  std::memcpy(room.data(), errand.part.in + errand.sent, bytes);
  errand.ring.wrote(padded(bytes));
  errand.sent += bytes;
  wake(errand.neighbour);
  return true;
}

size_t LocalTransport::answer(const Part& own, size_t done, const Reduction& reduction) {
  size_t bytes = std::min(kSliceBytes, own.bytes - done);
  for (const Errand& errand : errands_) {
    bytes = std::min(bytes, errand.theirs.readable().size());
  }
  if (bytes == 0) return 0;
  Accumulator accumulator(reduction, bytes);
  std::byte* const result = own.out + done;
  const std::byte* so_far = own.in + done;
  for (const Errand& errand : errands_) {
    accumulator.combine(0, result, std::exchange(so_far, result), errand.theirs.readable().data(),
                        bytes);
  }
  accumulator.finish(result);
  for (Errand& errand : errands_) {
    std::memcpy(errand.theirs.readable().data(), result, bytes);
    errand.theirs.consumed(padded(bytes));
    wake(errand.neighbour);
  }
  return bytes;
}

void LocalTransport::allreduce(const Part& own, std::span<const Part> others,
                               const Reduction& reduction) {
  errands_.clear();
  for (const Part& part : others) {
    const int neighbour = index_in(neighbours_, part.owner);
    const Ring out = ring(self_, neighbour);
    errands_.push_back({part, neighbour, out, ring(neighbour, self_), out.written()});
  }
  size_t done = 0;
  const auto finished = [&] {
    return done == own.bytes && std::ranges::all_of(errands_, [](const Errand& errand) {
             return errand.collected == errand.part.bytes;
           });
  };
  drive(finished, [&] {
    bool moved = false;
    for (Errand& errand : errands_) moved |= advance(errand);
    const size_t answered = answer(own, done, reduction);
    done += answered;
    return moved || answered > 0;
  });
}

}  // namespace hvdrun::runtime
