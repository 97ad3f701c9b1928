#pragma once

#include <functional>

#include "runtime/gpu/device.h"
#include "runtime/gpu/item.h"

namespace hvdrun::gpu {

/// Runs a batch through pinned host memory: copies the inputs to the host, waits for the copies,
/// runs the batch on `host`, and enqueues the copies of the results in `stream`. Calls
/// `throw_if_aborted` while it waits.
void run_staged(const runtime::Work& work, Items items, Device& device, StreamHandle stream,
                runtime::Executor& host, const std::function<void()>& throw_if_aborted);

}  // namespace hvdrun::gpu
