#pragma once

#include <sys/socket.h>

#include <string>

#include "base/fd.h"

namespace hvdrun {

/// Applies ::bind or ::connect to a name in the abstract namespace, where no file is left behind.
/// False on an error, with errno set.
bool at_abstract_name(decltype(::connect) call, const Fd& socket, const std::string& name);

/// Whether the peer of a Unix socket runs as this process's user. Any user can connect to a name
/// in the abstract namespace.
bool is_own_user(const Fd& socket);

}  // namespace hvdrun
