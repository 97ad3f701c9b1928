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
  /// From the launcher's own environment. It goes over the host's.
  Environment forwarded;
  /// What the user asked for by name. It goes over everything.
  Environment requested;
  /// The launcher's user, whose HOME is of no use to another.
  std::string user;
  /// Set if the hosts are containers, whose images may differ from the launcher's: the variables
  /// that came with the launcher's container. They go under those of the host's own.
  std::optional<Environment> launcher_container;
  /// What a job above the launcher set for its own ranks. An agent may have inherited these too.
  Environment outer_defaults;

  HVDRUN_WIRE_FIELDS(forwarded, requested, user, launcher_container, outer_defaults)
};

/// In a job of containers, tells which launcher container a process was started from.
inline constexpr char kLauncherVariable[] = "HVDRUN_LAUNCHER_ID";

/// Whether `name` is one of `patterns`, a list separated by spaces in which '*' is a wildcard.
bool matches_any(const std::string& name, std::string_view patterns);

/// Whether the variable is true only of the machine, login or pod that it was set on.
bool describes_machine(const std::string& name);

/// Whether the variable says where a container image keeps its programs and libraries.
bool describes_image(const std::string& name);

/// Whether the variable tells a process its place in some other job.
bool describes_another_job(const std::string& name);

/// Whether this folder on PATH is one of those that every Linux system has.
bool is_system_folder(const std::string& folder);

/// Notes in HVDRUN_DEFAULTS each variable of `environment` that `given` lacks, so that an hvdrun
/// inside the rank can tell it from a value of the user's.
void record_defaults(const Environment& given, Environment& environment);

/// The variables that record_defaults() noted, and that have not been changed since.
Environment recorded_defaults(const Environment& environment);

/// Reads NAME=value entries that each end with a zero byte, as in /proc/<pid>/environ.
Environment parse_environment(std::string_view block);

Environment own_environment();

}  // namespace hvdrun::protocol
