#pragma once

#include <sys/types.h>

#include <optional>

namespace hvdrun::rendezvous {

/// Returns the user who owns the other end of an IPv4 connection within this network namespace.
/// Returns nullopt if that end is already closed, since the kernel then does not report its owner.
std::optional<uid_t> peer_user(int fd);

/// Like peer_user(), but reads /proc/net/tcp, which is slower. peer_user() falls back to this on
/// kernels without socket diagnostics.
std::optional<uid_t> peer_user_from_proc(int fd);

}  // namespace hvdrun::rendezvous
