#pragma once

#include <map>
#include <string>
#include <vector>

/// What a job's command takes from the launcher's machine, as far as its words show. `words` are
/// the program and its arguments, and `directory` is the folder in which ranks should run.
namespace hvdrun::launcher {

/// The programs that the command finds through `search_path` in a Python environment, such as a
/// venv or a conda environment: each name, with its path. This looks behind wrappers such as
/// `nice`, at a `#!/usr/bin/env` line, and into a shell script that sets up no environment itself.
std::map<std::string, std::string> environment_programs(const std::vector<std::string>& words,
                                                        const std::string& search_path,
                                                        const std::string& directory);

/// The files that the command runs as code, as it names them: the program if it is given by a path,
/// the script or module of an interpreter, and the same behind wrappers and in the text of `sh -c`.
/// Other arguments may be data, and are left out. Some of the results may not exist.
std::vector<std::string> named_scripts(const std::vector<std::string>& words,
                                       const std::string& python_path,
                                       const std::string& directory);

/// The first file or folder that the command names by a relative path, or as a Python module, and
/// that exists in `directory`. Empty if there is none.
std::string named_relative_file(const std::vector<std::string>& words,
                                const std::string& directory);

/// Whether `words`, which are not empty, are Python or a shell with this script. Other commands may
/// find a script in another place than named_scripts() expects.
bool runs_directly(const std::vector<std::string>& words, const std::string& script);

}  // namespace hvdrun::launcher
