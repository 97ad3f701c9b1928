#pragma once

#include <functional>

#include "hvdrun/hvdrun.h"

namespace hvdrun::xla {

using AfterDevice = std::function<void(hvdrun_status status, const char* error)>;

/// Calls `action` on a background thread once the GPU has finished an operation, or it has failed.
/// It does not wait, and is thread-safe.
///
/// One thread waits for all operations in turn. So give it only those that are done, which means
/// that every rank is launching them: any other might need an action that is queued behind it.
void after_device(hvdrun_handle handle, AfterDevice action);

}  // namespace hvdrun::xla
