#pragma once

#include <memory>
#include <string>

#include "base/fd.h"
#include "launcher/transport/carrier/carrier.h"
#include "launcher/transport/ssh/ssh_settings.h"

namespace hvdrun::transport {

/// Runs `command` through libssh over the connected socket `server`, on a thread of its own.
/// Logging in may take until `deadline`.
std::unique_ptr<Carrier> run_through_libssh(EventLoop& loop, Fd server, SshSettings settings,
                                            std::string command, TimePoint deadline);

}  // namespace hvdrun::transport
