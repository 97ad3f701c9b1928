#pragma once

#include "launcher/protocol/environment.h"

namespace hvdrun::launcher {

/// Those of the launcher's variables that an hvdrun or torchrun above it set as defaults for its
/// own ranks, and that nobody has changed since. It may read the ancestors' entries in /proc.
protocol::Environment outer_defaults(const protocol::Environment& inherited);

}  // namespace hvdrun::launcher
