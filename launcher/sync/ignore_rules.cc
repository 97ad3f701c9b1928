#include "launcher/sync/ignore_rules.h"

#include <fnmatch.h>

#include <algorithm>
#include <optional>
#include <span>

#include "base/text.h"
#include "base/text_file.h"
#include "launcher/protocol/sync/file_tree.h"

namespace hvdrun::sync {
namespace {

using Parts = std::span<const std::string>;

constexpr size_t kLongestFile = size_t{16} << 20;

struct Pattern {
  std::vector<std::string> parts;  ///< What lies between its slashes.
  bool is_negated = false;
  bool folders_only = false;
  /// An anchored pattern is relative to the ignore file's folder. Any other pattern has one part,
  /// and matches a name at any depth.
  bool is_anchored = false;
};

std::optional<Pattern> parse_line(std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  size_t end = 0;  // Spaces at the end count only after a backslash.
  for (size_t i = 0; i < line.size(); ++i) {
    const bool is_escape = line[i] == '\\' && i + 1 < line.size();
    if (is_escape) ++i;
    if (is_escape || line[i] != ' ') end = i + 1;
  }
  line = line.substr(0, end);
  if (line.starts_with('#')) return std::nullopt;
  Pattern pattern{.is_negated = line.starts_with('!'), .folders_only = line.ends_with('/')};
  if (pattern.is_negated) line.remove_prefix(1);
  if (pattern.folders_only) line.remove_suffix(1);
  pattern.is_anchored = contains(line, "/");
  if (line.starts_with('/')) line.remove_prefix(1);
  if (line.empty()) return std::nullopt;
  pattern.parts = split_at(line, '/');
  return pattern;
}

bool part_matches(const std::string& pattern, const std::string& name) {
  return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool parts_match(Parts pattern, Parts path) {
  // Element i says whether the pattern so far matches the first i parts of the path.
  std::vector<bool> reached(path.size() + 1);
  reached[0] = true;
  for (const std::string& part : pattern) {
    // "**" stands for any number of folders, but at the end for at least one name.
    const bool is_any = part.size() > 1 && part.find_first_not_of('*') == std::string::npos;
    const size_t first = std::find(reached.begin(), reached.end(), true) - reached.begin();
    if (first == reached.size()) return false;
    for (size_t i = reached.size(); i-- > 0;) {
      reached[i] = is_any ? i >= first + (&part == &pattern.back() ? 1 : 0)
                          : i > 0 && reached[i - 1] && part_matches(part, path[i - 1]);
    }
  }
  return reached.back();
}

/// Git accepts any bytes, but would find no pattern in a UTF-16 file, so such a file is refused.
std::string text_of_git_file(const std::string& path) {
  std::string bytes = read_input_file(path, "ignore file", kLongestFile);
  if (bytes.find('\0') != std::string::npos) return decode_text_file(bytes, path);
  return bytes.starts_with("\ufeff") ? bytes.substr(3) : bytes;
}

/// Also accepts patterns that git would never match: indented lines, and paths that start with
/// "./".
std::string text_of_own_file(const std::string& path) {
  std::string text;
  for (const std::string& whole :
       split_at(decode_text_file(read_input_file(path, "ignore file", kLongestFile), path), '\n')) {
    std::string line(whole.ends_with("\\ ") ? whole.substr(whole.find_first_not_of(" \t"))
                                            : trim(whole));
    if (line.starts_with("./") || line.starts_with("!./")) line.erase(line.find('.'), 1);
    text += line + '\n';
  }
  return text;
}

bool is_file(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

}  // namespace

struct IgnoreRules::File {
  File(const std::string& base, std::string_view text) : base_length(joined(base, "x").size() - 1) {
    for (const std::string_view line : split(text, "\n")) {
      if (auto pattern = parse_line(line)) patterns.push_back(std::move(*pattern));
    }
  }

  /// Nothing if no pattern matches.
  [[nodiscard]] std::optional<bool> ignores(std::string_view path, bool is_folder) const {
    const std::vector<std::string> parts = split_at(path.substr(base_length), '/');
    for (auto pattern = patterns.rbegin(); pattern != patterns.rend(); ++pattern) {
      if (pattern->folders_only && !is_folder) continue;
      if (pattern->is_anchored ? parts_match(pattern->parts, parts)
                               : part_matches(pattern->parts[0], parts.back())) {
        return !pattern->is_negated;
      }
    }
    return std::nullopt;
  }

  size_t base_length;  ///< The length of the folder's path, with the final slash.
  std::vector<Pattern> patterns;
};

IgnoreRules IgnoreRules::for_root(const std::string& folder) {
  std::vector<std::string> folders{folder};
  while (!exists(folders.back() + "/.git")) {
    const std::string parent(parent_of(folders.back()));
    if (parent.empty()) return IgnoreRules().for_child(folder);
    folders.push_back(parent);
  }
  IgnoreRules rules;
  for (; !folders.empty(); folders.pop_back()) rules = rules.for_child(folders.back());
  return rules;
}

IgnoreRules IgnoreRules::for_child(const std::string& folder) const {
  IgnoreRules rules = *this;
  // Git's rules end where another repository begins.
  if (exists(joined(folder, ".git"))) rules.git_files_.clear();
  for (const char* name : {".git/info/exclude", ".gitignore"}) {
    const std::string path = joined(folder, name);
    if (!is_file(path)) continue;
    rules.git_files_.push_back(std::make_shared<File>(folder, text_of_git_file(path)));
  }
  if (const std::string path = joined(folder, ".hvdrunignore"); is_file(path)) {
    rules.own_files_.push_back(std::make_shared<File>(folder, text_of_own_file(path)));
  }
  return rules;
}

bool IgnoreRules::ignores(const std::string& path, bool is_folder) const {
  for (const auto* files : {&own_files_, &git_files_}) {
    for (auto file = files->rbegin(); file != files->rend(); ++file) {
      if (const auto is_ignored = (*file)->ignores(path, is_folder)) return *is_ignored;
    }
  }
  return false;
}

}  // namespace hvdrun::sync
