#pragma once

#include <map>
#include <string>

#include "base/clock.h"
#include "launcher/protocol/environment.h"

namespace hvdrun::agent {

/// Returns the version of the interpreter `python` under the key "Python", and those of its
/// installed frameworks under their package names. No framework is imported. The result is empty if
/// the interpreter does not finish within `limit`.
std::map<std::string, std::string> python_versions(const std::string& python,
                                                   const protocol::Environment& variables,
                                                   Duration limit);

}  // namespace hvdrun::agent
