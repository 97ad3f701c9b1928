#pragma once

#include "launcher/hosts/layout.h"

namespace hvdrun::launcher {

/// For a host that lacks the job's folder: why its ranks must not run in another, and what to do
/// about it. Empty if they may.
std::string directory_refusal(const JobSpec& spec, const protocol::HostReport& report);

/// What to do about HostReport::limit_shortfalls.
inline constexpr char kLimitsHint[] =
    "Raise it there, as in /etc/security/limits.conf, or accept it by lowering the launcher's "
    "with ulimit -S.";

/// Throws InputError or StartFailure if the job cannot run on these hosts.
void check_hosts(const JobSpec& spec, const Layout& layout);

}  // namespace hvdrun::launcher
