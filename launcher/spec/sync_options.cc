#include "launcher/spec/sync_options.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <filesystem>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "launcher/spec/agent_setup.h"
#include "launcher/spec/command_needs.h"

namespace hvdrun::launcher {
namespace {

namespace fs = std::filesystem;

/// Keeps only the outermost of paths that lie within each other.
std::vector<std::string> paths_to_bring_back(const JobSpec& spec) {
  std::vector<std::string> paths;
  for (const std::string& given : spec.sync.back) {
    // Files that ranks write through a symbolic link end up at the link's target.
    std::error_code error;
    const fs::path resolved = fs::weakly_canonical(fs::path(synced_folder(spec)) / given, error);
    const auto path =
        path_in_synced_folder(spec, error ? given : resolved.string(), synced_folder(spec));
    if (!path || given.empty()) {
      throw InputError(sformat(
          "--sync-back: {} is not in the current folder\n  Only what ranks write into their copy "
          "of it can be brought back.",
          in_quotes(given)));
    }
    if (given.find_first_of("*?") != std::string::npos) {
      throw InputError(
          sformat("--sync-back: {} is a pattern\n  Name a file or a folder.", in_quotes(given)));
    }
    paths.push_back(*path);
  }
  std::ranges::sort(paths);
  std::vector<std::string> outermost;
  for (const std::string& path : paths) {
    const auto holds = [&](const std::string& outer) {
      return outer.empty() || (path + "/").starts_with(outer + "/");
    };
    if (std::ranges::none_of(outermost, holds)) outermost.push_back(path);
  }
  return outermost;
}

}  // namespace

std::string size_text(uint64_t bytes) {
  if (bytes < 1024) return count_of(bytes, "byte");
  const int power = static_cast<int>(std::bit_width(bytes) - 1) / 10;
  return sformat("{:.1f} {}iB", std::ldexp(bytes, -10 * power), "KMGTPE"[power - 1]);
}

void fit_to_sync(JobSpec& spec) {
  if (!spec.sync.enabled) {
    if (spec.sync.back.empty()) return;
    throw InputError(
        "--sync-back goes with --sync\n  It brings files back from the hosts' copies.");
  }
  spec.sync.back = paths_to_bring_back(spec);
  const std::string directory = job_directory(spec);
  const auto subfolder = path_in_synced_folder(spec, directory, synced_folder(spec));
  if (!subfolder || directory.starts_with('~')) {
    throw InputError(sformat(
        "--cwd {} is outside the current folder, which is what --sync sends\n  Start hvdrun in a "
        "folder that holds it.",
        spec.working_directory));
  }
  spec.working_directory = *subfolder;
  for (const std::string& script : scripts_of(spec)) {
    const auto path = path_in_synced_folder(spec, script, directory);
    if (!script.starts_with('/') || !path) continue;
    const fs::path relative = fs::path(*path).lexically_relative(*subfolder);
    std::ranges::replace(spec.command, script, "./" + relative.string());
  }
}

bool may_use_other_hosts(const JobSpec& spec) {
  return !spec.hosts.empty() || spec.join || spec.restarts.discovery ||
         (spec.elastic && !spec.elastic->script.empty());
}

std::string python_path_of(const JobSpec& spec) {
  Environment variables = requested_variables(spec);
  variables.insert(spec.inherited_environment.begin(), spec.inherited_environment.end());
  return variables["PYTHONPATH"];
}

std::vector<std::string> scripts_of(const JobSpec& spec) {
  const std::vector<std::string> words = program_words(spec);
  if (words.empty()) return {};
  return named_scripts(words, python_path_of(spec), job_directory(spec));
}

std::string synced_folder(const JobSpec& spec) {
  JobSpec without_cwd;
  if (const auto pwd = spec.inherited_environment.find("PWD");
      pwd != spec.inherited_environment.end()) {
    without_cwd.inherited_environment.insert(*pwd);
  }
  return job_directory(without_cwd);
}

std::optional<std::string> path_in_synced_folder(const JobSpec& spec, const std::string& path,
                                                 const std::string& base) {
  const fs::path whole = (fs::path(base) / path).lexically_normal();
  std::error_code ignored;
  // The folder has two names if the user came to it through a link.
  for (const fs::path& folder : {fs::path(synced_folder(spec)), fs::current_path(ignored)}) {
    std::string inside = whole.lexically_relative(folder.lexically_normal());
    if (inside.empty() || (inside + "/").starts_with("../")) continue;
    if (inside.ends_with('/')) inside.pop_back();
    return inside == "." ? "" : inside;
  }
  return std::nullopt;
}

}  // namespace hvdrun::launcher
