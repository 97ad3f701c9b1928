#pragma once

#include <libssh/libssh.h>

#include <memory>
#include <optional>

#include "launcher/protocol/connect_failure.h"
#include "launcher/transport/ssh/ssh_settings.h"

namespace hvdrun::transport {

using SshKey = std::unique_ptr<ssh_key_struct, decltype(&ssh_key_free)>;

/// Fills in `settings.known_keys`, or requires the ssh program for a line that libssh would get
/// wrong. A libssh session is given only these keys. On the files themselves it would skip markers,
/// and would take the host for a new one after any line that it cannot parse.
void find_known_keys(SshSettings& settings);

/// Applies the policy to the key that a connected session was shown. Returns nothing if the key is
/// acceptable. A new key is announced, and recorded if the file can be written.
std::optional<Failure> check_host_key(ssh_session session, const SshSettings& settings);

}  // namespace hvdrun::transport
