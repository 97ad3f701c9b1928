#pragma once

#include "launcher/hosts/layout.h"

namespace hvdrun::launcher {

/// Throws InputError or StartFailure if the job cannot run on these hosts.
void check_hosts(const JobSpec& spec, const Layout& layout);

}  // namespace hvdrun::launcher
