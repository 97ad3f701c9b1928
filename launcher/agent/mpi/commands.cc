#include "launcher/agent/mpi/commands.h"

#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "launcher/agent/processes/spawn.h"

namespace hvdrun::mpi {

std::optional<int> run_command(int argc, char** argv) {
  const std::string_view path = argv[0];
  const std::string_view name = path.substr(path.rfind('/') + 1);
  const std::string_view first = argc > 1 ? argv[1] : "";
  try {
    if (name == "mpi-rsh") return run_remote_shell({argv + 1, argv + argc});
    if (name == "mpi-slot") return run_slot();
    if (first == "mpi-host") return run_host();
    if (first == "mpi-rank" && argc > 2) return run_rank({argv + 2, argv + argc});
  } catch (const Error& error) {
    log_line(LogLevel::kError, error.what());
    return 1;
  }
  return std::nullopt;
}

void exec(const std::string& path, const std::vector<std::string>& argv,
          const protocol::Environment& environment) {
  std::vector<char*> words;
  words.reserve(argv.size() + 1);
  for (const auto& word : argv) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  agent::replace_environment(environment);
  ::execvp(path.c_str(), words.data());
  const int error = errno;
  log(LogLevel::kError, "cannot run {}: {}", argv[0], errno_text(error));
  ::_exit(error == ENOENT ? 127 : 126);
}

}  // namespace hvdrun::mpi
