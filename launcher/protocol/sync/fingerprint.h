#pragma once

#include <string>
#include <vector>

namespace hvdrun::sync {

/// Returns a fingerprint of each script's content, for comparing hosts. It is empty for a script
/// that cannot be read. Relative paths start at `directory`. All ELF programs named by an absolute
/// path get the same fingerprint, since such programs are installed or built separately on each
/// host.
std::vector<std::string> fingerprints(const std::vector<std::string>& scripts,
                                      const std::string& directory);

}  // namespace hvdrun::sync
