#pragma once

#include <chrono>

#include "base/fd.h"

/// A viewer reaches a launcher through an abstract Unix socket, named after the launcher's user and
/// process id. The socket leaves no file, and each end accepts only a peer of the same user. No
/// call blocks.
namespace hvdrun::debug {

/// Either end disconnects after this long without a heartbeat, as when its peer is suspended.
inline constexpr std::chrono::seconds kViewerSilence(10);

/// Returns an empty Fd if the socket's name is taken.
Fd listen_for_viewers();
/// Returns an empty Fd if no connection is pending, or if the peer is another user.
Fd accept_viewer(const Fd& listener);
/// Returns an empty Fd unless `pid` is a launcher of this user, with ranks running.
Fd connect_to_launcher(int pid);

}  // namespace hvdrun::debug
