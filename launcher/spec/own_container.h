#pragma once

#include <string>
#include <string_view>

#include "launcher/protocol/environment.h"

/// The launcher inside a container.
namespace hvdrun::launcher {

/// As PID 1, forks: the child returns, and the parent stays to pass on signals and reap orphans,
/// and exits as the child does. Otherwise it does nothing. Call it before any thread exists.
void leave_init_behind();

/// Takes out of `variables` those that came with the container, and leaves those that the user has
/// set since, or that configure the job.
protocol::Environment take_container_variables(protocol::Environment& variables);

/// The same for all processes of this container, and different once it is restarted or replaced.
std::string container_id();

/// Writes `text` where Kubernetes looks for a container's last words, if there is such a file.
/// `path` overrides the usual place.
void write_termination_log(std::string_view text, std::string_view path);

}  // namespace hvdrun::launcher
