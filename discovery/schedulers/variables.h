#pragma once

#include <map>
#include <optional>
#include <string>

#include "discovery/hostfile/host_list.h"

namespace hvdrun::discovery {

using Environment = std::map<std::string, std::string>;

/// The variable's value without surrounding spaces. Empty if it is not set.
std::string value_of(const Environment& environment, const std::string& name);

/// The name of the first of the variables that has a value.
std::optional<std::string> first_set(const Environment& environment,
                                     std::initializer_list<const char*> names);

/// Reads the hostfile that the variable names. Throws InputError.
HostList hostfile_in(const Environment& environment, const std::string& variable);

}  // namespace hvdrun::discovery
