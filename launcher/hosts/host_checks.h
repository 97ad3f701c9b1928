#pragma once

#include "launcher/hosts/layout.h"

namespace hvdrun::launcher {

/// For a host that lacks the job's folder: why its ranks must not run in another, and what to do
/// about it. Empty if they may.
std::string directory_refusal(const JobSpec& spec, const protocol::HostReport& report);

/// Why these hosts would not all run the scripts that the command names, and what to do about it.
/// Empty if they would.
std::string script_refusal(const JobSpec& spec, const std::vector<JobHost>& hosts);
/// Hosts that come later must have the scripts that these have.
void follow_scripts(const JobSpec& spec, const std::vector<JobHost>& hosts);

/// Why the host cannot run the job's program, and what may help.
std::string program_problem(const JobSpec& spec, const protocol::HostReport& report);

/// What to do about HostReport::limit_shortfalls.
inline constexpr char kLimitsHint[] =
    "Raise it there, as in /etc/security/limits.conf, or accept it by lowering the launcher's "
    "with ulimit -S.";

/// Throws InputError or StartFailure if the job cannot run on these hosts.
void check_hosts(const JobSpec& spec, const Layout& layout);

}  // namespace hvdrun::launcher
