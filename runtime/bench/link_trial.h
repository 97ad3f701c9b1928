#pragma once

#include "base/fd.h"
#include "runtime/bench/figures.h"

namespace hvdrun::bench {

/// Measures a connected TCP socket, which cannot be used afterwards. Both ends make this call, and
/// exactly one passes `leads`. Each end gets the rate at which it received. Throws Error.
LinkFigures try_link(const Fd& socket, bool leads);

}  // namespace hvdrun::bench
