#pragma once

namespace hvdrun::contract {

/// This variable holds the path of a file that exists while any rank of the job is stopped at a
/// breakpoint.
inline constexpr char kDebugMarkerVariable[] = "HVDRUN_DEBUG_MARKER";

}  // namespace hvdrun::contract
