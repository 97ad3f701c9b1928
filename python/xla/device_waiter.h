#pragma once

#include <functional>

#include "hvdrun/hvdrun.h"

namespace hvdrun::xla {

using AfterDevice = std::function<void(hvdrun_status status, const char* error)>;

/// Calls `action` on a background thread once the GPU has finished the operation or the operation
/// has failed. Does not block. Thread-safe.
///
/// A single thread waits for all operations in order. So pass only operations that the runtime
/// reports as done, which means that every rank is launching them. Any other operation could
/// deadlock, by depending on an action that is queued behind it.
void after_device(hvdrun_handle handle, AfterDevice action);

}  // namespace hvdrun::xla
