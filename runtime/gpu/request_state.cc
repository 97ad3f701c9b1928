#include "runtime/gpu/request_state.h"

#include <algorithm>

#include "base/log.h"
#include "runtime/gpu/backoff.h"
#include "runtime/gpu/communicator.h"
#include "runtime/ops/types.h"

namespace hvdrun::gpu {

using runtime::StatusError;

RequestState::RequestState(hvdrun_device kind, int device_index, StreamHandle stream) try
    : device(Device::open(kind, device_index)), ready(device.record(stream)) {
} catch (const StatusError&) {
  throw;
} catch (const Error& error) {
  throw StatusError(HVDRUN_INVALID_ARGUMENT, error.what());
}

RequestState::~RequestState() {
  if (results.empty() || !completion) return;
  try {
    std::vector<SharedEvent> guards = {completion->event};
    for (StreamHandle reader : readers_) guards.push_back(device.record(reader));
    for (Block& result : results) {
      for (const SharedEvent& guard : guards) result.keep_until(guard);
    }
  } catch (const Error& error) {
    // The device is broken or the process is ending, so the memory sees no further use.
    log(LogLevel::kDebug, "{}", error.what());
  }
}

void RequestState::throw_if_failed() const {
  if (completion->failed) throw StatusError(HVDRUN_ABORTED, completion->error);
}

void RequestState::order_stream(StreamHandle stream) {
  throw_if_failed();
  device.wait(stream, *completion->event);
  if (results.empty()) return;
  const std::lock_guard lock(mutex_);
  if (std::count(readers_.begin(), readers_.end(), stream) == 0) readers_.push_back(stream);
}

bool RequestState::wait_on_host(TimePoint deadline) const {
  for (const Backoff backoff; !completion->event->reached(); backoff.pause()) {
    if (Clock::now() >= deadline) return false;
  }
  try {
    const auto communicator = completion->communicator.lock();
    if (communicator && !completion->checked) communicator->throw_if_failed();
  } catch (const Error& error) {
    throw_if_failed();
    if (!completion->checked) throw StatusError(HVDRUN_ABORTED, error.what());
  }
  throw_if_failed();
  return true;
}

}  // namespace hvdrun::gpu
