#pragma once

#include <string>
#include <vector>

namespace hvdrun::sync {

/// For each script, a value that is equal wherever the script is, and empty if it cannot be read.
/// Relative paths start at `directory`. All compiled programs with an absolute path count as equal,
/// since those are installed, or built, for each host.
std::vector<std::string> fingerprints(const std::vector<std::string>& scripts,
                                      const std::string& directory);

}  // namespace hvdrun::sync
