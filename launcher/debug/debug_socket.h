#pragma once

#include <chrono>

#include "base/fd.h"

/// How a viewer finds a launcher: an abstract Unix socket named for its user and process. It leaves
/// no file, and both ends talk only to their own user. No call blocks.
namespace hvdrun::debug {

/// Either end gives the other up after this long without a heartbeat, as when it is suspended.
inline constexpr std::chrono::seconds kViewerSilence(10);

/// Empty if the name is taken.
Fd listen_for_viewers();
/// Empty if nobody, or another user, was there.
Fd accept_viewer(const Fd& listener);
/// Empty unless that process is a launcher of this user, with ranks running.
Fd connect_to_launcher(int pid);

}  // namespace hvdrun::debug
