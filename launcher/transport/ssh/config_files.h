#pragma once

#include "launcher/transport/ssh/ssh_settings.h"

namespace hvdrun::transport {

/// Replaces `ssh -G` on a launcher whose ssh program is missing or refuses the files. It handles
/// Host, Include and `Match all`. Any other construct is left in the result, so that
/// make_ssh_settings() requires the ssh program.
///
/// libssh's own parser is unsuitable: it skips `StrictHostKeyChecking ask`, `IdentitiesOnly` and
/// `Ciphers -name` without an error, and it refuses host names with an underscore.
HostConfig read_config_files(const Destination& destination, const Options& options);

/// Whether the name matches one pattern of ssh_config, with its '*' and '?'.
bool matches_pattern(const std::string& pattern, const std::string& name);

/// The values that read_config_files() gives to what the user has not set.
const HostConfig& built_in_defaults();

}  // namespace hvdrun::transport
