#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/wire.h"

namespace hvdrun::protocol {

using Environment = std::map<std::string, std::string>;

/// What the launcher contributes to the environment of every process of a job.
struct EnvironmentLayers {
  /// Variables from the launcher's own environment. They override the host's.
  Environment forwarded;
  /// Variables that the user asked for by name. They override all other layers.
  Environment requested;
  /// The launcher's user name. HOME is not forwarded to a host that runs as another user.
  std::string user;
  /// The variables that the launcher's container was started with. Set if the hosts are containers,
  /// whose images may differ from the launcher's. A host's own variables override these.
  std::optional<Environment> launcher_container;
  /// If the launcher runs inside a rank of another job: the defaults that the outer job set for its
  /// ranks. An agent may have inherited these too, and drops them.
  Environment outer_defaults;

  HVDRUN_WIRE_FIELDS(forwarded, requested, user, launcher_container, outer_defaults)
};

/// In a job of containers, this variable identifies the launcher container that started a process.
inline constexpr char kLauncherVariable[] = "HVDRUN_LAUNCHER_ID";

/// Whether `name` is one of `patterns`, a list separated by spaces in which '*' is a wildcard.
bool matches_any(const std::string& name, std::string_view patterns);

/// Whether the variable's value is valid only on the machine, login or pod where it was set.
bool describes_machine(const std::string& name);

/// Whether the variable says where a container image keeps its programs and libraries.
bool describes_image(const std::string& name);

/// Whether the variable tells a process its place in some other job.
bool describes_another_job(const std::string& name);

/// Whether this folder on PATH is one of those that every Linux system has.
bool is_system_folder(const std::string& folder);

/// Records in HVDRUN_DEFAULTS each variable of `environment` that `given` lacks, so that an hvdrun
/// started inside the rank can tell these defaults from values that the user set.
void record_defaults(const Environment& given, Environment& environment);

/// The variables that record_defaults() noted, and that have not been changed since.
Environment recorded_defaults(const Environment& environment);

/// Reads NAME=value entries that each end with a zero byte, as in /proc/<pid>/environ.
Environment parse_environment(std::string_view block);

Environment own_environment();

}  // namespace hvdrun::protocol
