#pragma once

#include <functional>

#include "runtime/gpu/device.h"
#include "runtime/gpu/item.h"

namespace hvdrun::gpu {

/// Runs a batch through pinned host memory: copies the inputs out, waits for that, lets `host` do
/// the work, and puts the copies of the results into the stream. `throw_if_aborted` is called while
/// it waits.
void run_staged(const runtime::Work& work, Items items, Device& device, StreamHandle stream,
                runtime::Executor& host, const std::function<void()>& throw_if_aborted);

}  // namespace hvdrun::gpu
