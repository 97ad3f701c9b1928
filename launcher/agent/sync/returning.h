#pragma once

#include "launcher/agent/sync/receiving.h"

namespace hvdrun::sync {

/// Tells the launcher what ranks wrote into the copy, and sends the files that the launcher asks
/// for. Nothing is removed from the copy.
void return_written(const Copy& copy, Exchange& exchange);

}  // namespace hvdrun::sync
