#include "runtime/gpu/request_state.h"

#include <algorithm>

#include "base/log.h"
#include "runtime/gpu/backoff.h"
#include "runtime/ops/types.h"

namespace hvdrun::gpu {

using runtime::StatusError;

RequestState::RequestState(hvdrun_device kind, int device_index, StreamHandle stream,
                           bool runs_ahead) try
    : device(Device::open(kind, device_index)),
      ready{device.record(stream)},
      runs_ahead_(runs_ahead) {
} catch (const StatusError&) {
  throw;
} catch (const Error& error) {
  throw StatusError(HVDRUN_INVALID_ARGUMENT, error.what());
}

RequestState::~RequestState() {
  if (blocks_.empty() || !completion) return;
  try {
    std::vector<SharedEvent> guards = {completion->event()};
    for (StreamHandle reader : readers_) guards.push_back(device.record(reader));
    for (Block& block : blocks_) {
      for (const SharedEvent& guard : guards) block.keep_until(guard);
    }
  } catch (const Error& error) {
    // The device is broken or the process is ending, so the memory sees no further use.
    log(LogLevel::kDebug, "{}", error.what());
  }
}

std::byte* RequestState::allocate(MemoryPool& pool, size_t bytes) {
  return bytes == 0 ? nullptr : blocks_.emplace_back(pool.take(bytes)).data();
}

void RequestState::order_stream(StreamHandle stream) {
  completion->throw_if_failed();
  device.wait(stream, *completion->event());
  if (blocks_.empty()) return;
  const std::lock_guard lock(mutex_);
  if (std::count(readers_.begin(), readers_.end(), stream) == 0) readers_.push_back(stream);
}

bool RequestState::wait_on_host(TimePoint deadline) const {
  try {
    for (const Backoff backoff; !completion->check(); backoff.pause()) {
      if (Clock::now() >= deadline) return false;
    }
  } catch (const Error& error) {
    completion->throw_if_failed();
    throw StatusError(HVDRUN_ABORTED, error.what());
  }
  completion->throw_if_failed();
  return true;
}

bool RequestState::wait_for_use(TimePoint deadline) const {
  // This comes first, so that either the watchdog sees the mark or this thread sees the failure.
  if (runs_ahead_ && completion->is_pending()) completion->used_early = true;
  if (completion->is_pending() && runs_ahead_) return true;
  return completion->has_succeeded() || wait_on_host(deadline);
}

}  // namespace hvdrun::gpu
