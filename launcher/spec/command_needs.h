#pragma once

#include <map>
#include <string>
#include <vector>

/// Finds the programs and files on the launcher's machine that a job's command refers to, without
/// running it. `words` are the program and its arguments, and `directory` is the folder in which
/// ranks should run.
namespace hvdrun::launcher {

/// The programs of the command that `search_path` resolves into a Python environment, such as a
/// venv or a conda environment, as a map from name to path. The search looks behind wrappers such
/// as `nice`, at a `#!/usr/bin/env` line, and into a shell script that sets up no environment
/// itself.
std::map<std::string, std::string> environment_programs(const std::vector<std::string>& words,
                                                        const std::string& search_path,
                                                        const std::string& directory);

/// The files that the command runs as code, spelled as in the command: the program if it is given
/// by a path, and the script or module of an interpreter. The search also looks behind wrappers and
/// into the text of `sh -c`. Other arguments may be data, and are left out. Some of the results may
/// not exist.
std::vector<std::string> named_scripts(const std::vector<std::string>& words,
                                       const std::string& python_path,
                                       const std::string& directory);

/// The first file or folder that the command names by a relative path, or as a Python module, and
/// that exists in `directory`. Empty if there is none.
std::string named_relative_file(const std::vector<std::string>& words,
                                const std::string& directory);

/// Whether the command is Python or a shell that directly runs `script`. Any other command may look
/// for a script elsewhere than named_scripts() expects. `words` must not be empty.
bool runs_directly(const std::vector<std::string>& words, const std::string& script);

}  // namespace hvdrun::launcher
