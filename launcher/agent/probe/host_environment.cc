#include "launcher/agent/probe/host_environment.h"

#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/text.h"
#include "device_probe/system_files.h"
#include "launcher/agent/probe/container.h"
#include "launcher/agent/probe/proxy_bypass.h"

namespace hvdrun::agent {
namespace {

using protocol::Environment;

bool has_any(const Environment& variables, std::string_view patterns) {
  return std::ranges::any_of(
      variables, [&](const auto& entry) { return protocol::matches_any(entry.first, patterns); });
}

void overlay(Environment& below, const Environment& above) {
  for (const auto& [name, value] : above) below[name] = value;
}

/// Drops the folders of the launcher that this host lacks, or that are another user's.
Environment usable_here(Environment forwarded, const std::string& launcher_user) {
  std::erase_if(forwarded, [](const auto& entry) {
    return protocol::matches_any(entry.first, "HOME TMPDIR TMP TEMP") &&
           ::access(entry.second.c_str(), X_OK) != 0;
  });
  const Environment own = protocol::own_environment();
  const auto user = own.find("USER");
  if (user != own.end() && !launcher_user.empty() && user->second != launcher_user) {
    forwarded.erase("HOME");
  }
  return forwarded;
}

std::string current_directory() {
  char path[PATH_MAX];
  return ::getcwd(path, sizeof path) ? path : "/";
}

/// The folders that this host's login adds, then the launcher's, then the system's.
std::string merged_path(const std::string& own, const std::string& launchers) {
  std::string added;
  std::string standard;
  for (const std::string& folder : split_at(own, ':')) {
    if (protocol::is_system_folder(folder)) {
      standard += ":" + folder;
    } else {
      added += folder + ":";
    }
  }
  return added + launchers + standard;
}

void add_container(HostEnvironment& host, Environment from_launcher) {
  const bool through_sshd = host.variables.contains("SSH_CONNECTION");
  const std::optional<Container> own =
      through_sshd ? find_container() : Container{host.variables, host.fallback_directory};
  if (own) {
    overlay(host.variables, own->variables);
    if (!own->directory.empty()) host.fallback_directory = own->directory;
    std::erase_if(from_launcher,
                  [](const auto& entry) { return protocol::describes_image(entry.first); });
  } else {
    // The launcher's image is the best guess that is left, and is often the same one.
    if (from_launcher.contains("PATH")) {
      host.variables["PATH"] = merged_path(host.variables["PATH"], from_launcher["PATH"]);
    }
    host.note =
        "sshd has erased its container's variables, so ranks get the launcher's; to keep them, "
        "start sshd under a parent, as in: sh -c '/usr/sbin/sshd -De; exit'";
  }
  host.variables.merge(from_launcher);
}

/// An agent that the launcher or srun started has the launcher's variables as its own.
void drop_outer_defaults(Environment& own, const Environment& outer_defaults) {
  if (!has_any(own, "HVDRUN_JOB_ID TORCHELASTIC_RUN_ID")) return;
  for (const auto& [name, value] : outer_defaults) own.erase(name);
}

protocol::Limits limits_for_host(protocol::Limits launcher, const Environment& own) {
  // A scheduler that started the agent has given it the limits of the job.
  if (has_any(own, "SLURM_JOB_ID PBS_JOBID LSB_JOBID SGE_JOB_SPOOL_DIR")) launcher.soft.clear();
  return launcher;
}

}  // namespace

HostEnvironment enter_host_environment(const protocol::Setup& setup) {
  const protocol::EnvironmentLayers& layers = setup.environment;
  HostEnvironment host{protocol::own_environment(), current_directory()};
  if (setup.limits) {
    host.limits = limits_for_host(*setup.limits, host.variables);
    protocol::adopt_limits(host.limits);
  }
  drop_outer_defaults(host.variables, layers.outer_defaults);
  if (layers.launcher_container) {
    add_container(host, usable_here(*layers.launcher_container, layers.user));
  }
  overlay(host.variables, usable_here(layers.forwarded, layers.user));
  std::erase_if(host.variables,
                [](const auto& entry) { return protocol::describes_another_job(entry.first); });
  overlay(host.variables, layers.requested);
  return host;
}

Environment process_variables(const HostEnvironment& host, const protocol::Spawn& request) {
  Environment variables = host.variables;
  variables.insert(request.defaults.begin(), request.defaults.end());
  bypass_proxy(variables, request.direct_addresses);
  if (request.id.is_rank()) protocol::record_defaults(host.variables, variables);
  for (const auto& [name, value] : request.variables) {
    variables.erase(name);
    if (value) variables[name] = *value;
  }
  return variables;
}

}  // namespace hvdrun::agent
