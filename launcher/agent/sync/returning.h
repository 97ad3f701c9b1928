#pragma once

#include "launcher/agent/sync/receiving.h"

namespace hvdrun::sync {

/// Tells the launcher what ranks wrote into the copy, and sends the part that it asks for. All of
/// it stays in the copy too.
void return_written(const Copy& copy, Exchange& exchange);

}  // namespace hvdrun::sync
