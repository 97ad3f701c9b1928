#pragma once

#include "launcher/hosts/layout.h"

namespace hvdrun::launcher {

/// For a host that lacks the job's folder, explains why its ranks must not run in another folder,
/// and what to do about it. Empty if they may run elsewhere.
std::string directory_refusal(const JobSpec& spec, const protocol::HostReport& report);

/// If a script of the command is missing on a host or differs between hosts, explains the problem
/// and what to do about it. Otherwise empty.
std::string script_refusal(const JobSpec& spec, const std::vector<JobHost>& hosts);
/// Sets the version of each script that hosts added later must match. The current version stays if
/// any of `hosts` has it, and otherwise their most common version replaces it.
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
