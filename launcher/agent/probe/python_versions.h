#pragma once

#include <map>
#include <string>

#include "base/clock.h"
#include "launcher/protocol/environment.h"

namespace hvdrun::agent {

/// The versions of `python`, as "Python", and of the frameworks that it has, by name. It imports
/// none of them. Empty if it does not answer within `limit`.
std::map<std::string, std::string> python_versions(const std::string& python,
                                                   const protocol::Environment& variables,
                                                   Duration limit);

}  // namespace hvdrun::agent
