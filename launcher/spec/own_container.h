#pragma once

#include <string>
#include <string_view>

#include "launcher/protocol/environment.h"

/// Support for a launcher that runs inside a container.
namespace hvdrun::launcher {

/// As PID 1, forks: the child returns, and the parent stays to pass on signals and reap orphans,
/// and exits as the child does. Otherwise it does nothing. Call it before any thread exists.
void leave_init_behind();

/// Removes from `variables`, and returns, those that came with the container. Variables that the
/// user has set since, or that configure the job, stay.
protocol::Environment take_container_variables(protocol::Environment& variables);

/// An id that all processes of this container share. It changes when the container is restarted or
/// replaced.
std::string container_id();

/// Writes `text` to Kubernetes' termination log, if that file exists. A non-empty `path` is used
/// instead, and is created if necessary.
void write_termination_log(std::string_view text, std::string_view path);

}  // namespace hvdrun::launcher
