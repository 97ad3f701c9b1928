#include "runtime/cpu/ring_writer.h"

#include <cstring>

#include "runtime/cpu/arithmetic.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace hvdrun::runtime {
namespace {

/// Below this, the fence after streaming stores costs more than they save.
constexpr size_t kFewestStreamedBytes = size_t{8} << 10;

// Streaming and ordinary stores each get two laps of the ring. Only the second is timed, since the
// first starts with the cache state that the other method left.
constexpr size_t kTrialLaps = 4;
constexpr size_t kLapsBetweenTrials = 256;

/// Streaming must win by this factor, because its reader has to fetch the data from memory.
constexpr double kReadersPenalty = 1.5;

void stream(std::byte* slot, const std::byte* data, size_t bytes) {
  size_t done = 0;
#ifdef __x86_64__
  for (; done + 64 <= bytes; done += 64) {
    const auto* const from = reinterpret_cast<const __m128i*>(data + done);
    auto* const to = reinterpret_cast<__m128i*>(slot + done);
    for (int i = 0; i < 4; ++i) _mm_stream_si128(to + i, _mm_loadu_si128(from + i));
  }
  _mm_sfence();  // Otherwise these stores could pass the one that publishes them.
#endif
  std::memcpy(slot + done, data + done, bytes - done);
}

}  // namespace

void RingWriter::copy(std::byte* slot, const std::byte* data, size_t bytes) {
  if (bytes < kFewestStreamedBytes) {
    std::memcpy(slot, data, bytes);
    return;
  }
  if (written_ >= kLapsBetweenTrials * ring_bytes_) *this = RingWriter(ring_bytes_);
  const size_t lap = written_ / ring_bytes_;
  written_ += bytes;
  const bool streams = lap < kTrialLaps ? lap >= 2
                                        : kReadersPenalty * streaming_.seconds_per_byte() <
                                              plain_.seconds_per_byte();
  const bool timed = lap == 1 || lap == 3;
  const TimePoint start = timed ? Clock::now() : TimePoint();
  if (streams) {
    stream(slot, data, bytes);
  } else {
    copy_bytes(slot, data, bytes);
  }
  if (!timed) return;
  Trial& trial = streams ? streaming_ : plain_;
  trial.time += Clock::now() - start;
  trial.bytes += bytes;
}

}  // namespace hvdrun::runtime
