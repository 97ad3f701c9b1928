#include "cli/options/python_program.h"

#include <elf.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/paths.h"
#include "base/text.h"
#include "discovery/schedulers/allocation.h"
#include "launcher/protocol/environment.h"
#include "launcher/spec/agent_setup.h"

namespace hvdrun::cli {
namespace {

namespace fs = std::filesystem;
using launcher::JobSpec;

constexpr const char* kPythonNames[] = {"python3", "python"};

/// The value that ranks will get, unless their host's login sets it. Empty if there is none.
std::string rank_variable(const JobSpec& job, const char* name) {
  const launcher::Environment requested = launcher::requested_variables(job);
  return discovery::value_of(requested.contains(name) ? requested : job.inherited_environment,
                             name);
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool is_executable(const fs::path& path) {
  return is_file(path) && ::access(path.c_str(), X_OK) == 0;
}

std::string first_line(const fs::path& file) {
  std::string line(256, '\0');
  std::ifstream(file).get(line.data(), std::ssize(line));
  return line.substr(0, line.find('\0'));
}

/// Whether `word` needs an interpreter in front of it. Only the launcher's files can be seen.
bool is_python_script(const std::string& word, const JobSpec& job) {
  const bool is_path = contains(word, "/");
  const fs::path file = fs::path(launcher::job_directory(job)) / word;
  const std::string on_path = is_path ? "" : find_program(word, rank_variable(job, "PATH"));
  if (word.ends_with(".py")) {
    if (job.torchrun.is_torchrun_command) return on_path.empty() || is_file(file);
    if (!is_path) return on_path.empty();
    // An executable script with a shebang runs directly, as does a script that is missing here and
    // may exist only on the hosts.
    return is_file(file) && !(is_executable(file) && first_line(file).starts_with("#!"));
  }
  if (!job.torchrun.is_torchrun_command || !on_path.empty()) return false;
  if (!is_file(file)) return is_file(file / "__main__.py");
  const std::string line = first_line(file);
  if (line.starts_with("#!")) return contains(line, "python");
  return !line.starts_with(ELFMAG) && !word.ends_with(".sh");
}

/// The Python of the environment that hvdrun is installed in. Empty if there is none, or if it is
/// an environment for hvdrun alone.
std::string own_python() {
  const fs::path folder = fs::path(own_executable()).parent_path();
  if (protocol::is_system_folder(folder) || is_file(folder / "../pipx_metadata.json") ||
      is_file(folder / "../uv-receipt.toml")) {
    return "";
  }
  for (const char* name : kPythonNames) {
    if (is_executable(folder / name)) return folder / name;
  }
  return "";
}

std::string interpreter(const JobSpec& job) {
  if (std::string chosen = rank_variable(job, "PYTHON_EXEC"); !chosen.empty()) return chosen;
  // The hosts have other software than the launcher, so their PATH decides.
  if (!launcher::expects_launchers_files(job) ||
      launcher::requested_variables(job).contains("PATH")) {
    return kPythonNames[0];
  }
  const std::string own = own_python();
  for (const std::string& folder : split_at(rank_variable(job, "PATH"), ':')) {
    for (const char* name : kPythonNames) {
      if (!is_executable(fs::path(folder) / name)) continue;
      // Given a bare name, a host that lacks the environment can report what it has instead.
      std::error_code ignored;
      const bool is_own = fs::equivalent(folder, fs::path(own).parent_path(), ignored);
      return own.empty() || is_own ? name : own;
    }
  }
  return own.empty() ? kPythonNames[0] : own;
}

}  // namespace

void choose_interpreter(const ProgramFlags& flags, JobSpec& job) {
  if (flags.module && flags.no_python && !flags.run_path) {
    throw InputError("--module and --no-python exclude each other\n  Keep one of them.");
  }
  const std::vector<std::string> words = launcher::program_words(job);
  if (words.empty() || words[0].empty()) return;
  const bool needs_python =
      flags.run_path || flags.module || (!flags.no_python && is_python_script(words[0], job));
  job.torchrun.names_program = needs_python || flags.no_python;
  job.torchrun.is_torchrun_command |= job.torchrun.names_program;
  if (!needs_python) return;

  std::vector<std::string> prefix{interpreter(job), "-u"};
  if (flags.module && !flags.run_path) prefix.emplace_back("-m");
  job.command.insert(job.command.end() - std::ssize(words), prefix.begin(), prefix.end());
}

}  // namespace hvdrun::cli
