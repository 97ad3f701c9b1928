#pragma once

#include "launcher/protocol/environment.h"

namespace hvdrun::launcher {

/// The variables in `inherited` that an enclosing hvdrun or torchrun set as defaults for its own
/// ranks, and that are unchanged since. May read the ancestor processes' entries in /proc.
protocol::Environment outer_defaults(const protocol::Environment& inherited);

}  // namespace hvdrun::launcher
