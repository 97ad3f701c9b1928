#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hvdrun {

std::vector<std::string> expand_glob(const std::string& pattern);

/// What a shell with this `search_path` would run for `name`; empty if nothing.
std::string find_program(const std::string& name, std::string_view search_path);
/// The same with our own PATH.
std::string find_program(const std::string& name);

std::string own_executable();

}  // namespace hvdrun
