#pragma once

#include <libssh/libssh.h>

#include <memory>
#include <optional>

#include "launcher/protocol/connect_failure.h"
#include "launcher/transport/ssh/ssh_settings.h"

namespace hvdrun::transport {

using SshKey = std::unique_ptr<ssh_key_struct, decltype(&ssh_key_free)>;

/// Fills in `settings.known_keys`, or requires the ssh program for a line that libssh would get
/// wrong. A libssh session is given only these keys: if libssh read the files itself, it would skip
/// markers such as @revoked, and would treat the host as new after any line that it cannot parse.
void find_known_keys(SshSettings& settings);

/// Checks the connected server's host key against `settings.policy`. Returns nullopt if the key is
/// acceptable. A new key is logged, and added to known_hosts if that file can be written.
std::optional<ConnectFailure> check_host_key(ssh_session session, const SshSettings& settings);

}  // namespace hvdrun::transport
