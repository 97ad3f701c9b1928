#include "launcher/sync/absolute_paths.h"

#include <algorithm>
#include <filesystem>

#include "base/format.h"
#include "base/plain_text.h"
#include "launcher/spec/agent_setup.h"
#include "launcher/spec/sync_options.h"

namespace hvdrun::launcher {
namespace {

/// The characters that can delimit a path in shell text, an option's value or a search path.
constexpr std::string_view kDelimiters = " \t\n\"'`;&|()<>:,=";

/// The agent redirects search path variables into the copy.
bool sets_search_path(std::string_view word) {
  return std::ranges::any_of(sync::kSearchPathVariables, [&](std::string_view name) {
    return word.starts_with(name) && word.substr(name.size()).starts_with('=');
  });
}

/// Each path in `word` that starts with `folder`.
std::vector<std::string> paths_in(const std::string& word, const std::string& folder) {
  std::vector<std::string> paths;
  for (size_t at = word.find(folder); at != word.npos; at = word.find(folder, at + 1)) {
    if (at > 0 && kDelimiters.find(word[at - 1]) == word.npos) continue;
    paths.push_back(word.substr(at, word.find_first_of(kDelimiters, at + folder.size()) - at));
    paths.push_back(word.substr(at));  // The path itself may contain a delimiter.
  }
  return paths;
}

bool holds_a_sent_file(const sync::FolderSnapshot& snapshot, const std::string& path) {
  return std::ranges::any_of(snapshot.entries(), [&](const sync::Entry& entry) {
    return entry.kind == sync::Entry::Kind::kFile && sync::is_within(entry.path, path) &&
           !entry.path.ends_with(".gitignore") && !entry.path.ends_with(".gitkeep");
  });
}

}  // namespace

void refuse_absolute_paths(const JobSpec& spec, const sync::FolderSnapshot& snapshot) {
  std::error_code ignored;
  const std::string folders[] = {snapshot.folder(), std::filesystem::current_path(ignored)};
  const size_t assignments = spec.command.size() - program_words(spec).size();
  for (size_t at = 0; at < spec.command.size(); ++at) {
    const std::string& word = spec.command[at];
    if (at < assignments && sets_search_path(word)) continue;
    for (const std::string& folder : folders) {
      for (const std::string& path : paths_in(word, folder)) {
        const auto inside = path_in_synced_folder(spec, path, folder);
        if (!inside || !holds_a_sent_file(snapshot, *inside)) continue;
        throw InputError(sformat(
            "the command names {}, which on another host is not the copy that --sync makes\n  "
            "Ranks start in the copy, so write it as a relative path, such as ./{}",
            plain_text(path), plain_text(*inside)));
      }
    }
  }
}

}  // namespace hvdrun::launcher
