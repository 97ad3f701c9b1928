#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hvdrun {

std::vector<std::string> expand_glob(const std::string& pattern);

/// Returns the path that a shell whose PATH is `search_path` would run for `name`, or "" if there
/// is none.
std::string find_program(const std::string& name, std::string_view search_path);
/// Searches this process's PATH.
std::string find_program(const std::string& name);

std::string own_executable();

}  // namespace hvdrun
