#pragma once

#include <string>
#include <vector>

namespace hvdrun::launcher {

/// Returns the project's Python files that `scripts` import, directly or through each other. It
/// reads import statements and runs nothing, so it misses modules whose names are computed.
///
/// Modules are looked for beside the script, in `python_path` (the value of PYTHONPATH) and in
/// `directory`, but never among installed packages. Relative paths, given or returned, start at
/// `directory`.
std::vector<std::string> imported_files(const std::vector<std::string>& scripts,
                                        const std::string& python_path,
                                        const std::string& directory);

}  // namespace hvdrun::launcher
