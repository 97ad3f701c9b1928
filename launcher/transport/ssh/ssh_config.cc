#include "launcher/transport/ssh/ssh_config.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "base/paths.h"
#include "base/shell_words.h"
#include "base/text.h"

namespace hvdrun::transport {
namespace {

struct Line {
  std::string key;
  std::vector<std::string> words;  ///< Empty if the line cannot be read.
};

/// Nothing for a blank line or a comment.
std::optional<Line> parse_line(const std::string& text) {
  const size_t start = text.find_first_not_of(" \t");
  if (start == std::string::npos || text[start] == '#') return std::nullopt;
  const size_t key_end = std::min(text.find_first_of(" \t=", start), text.size());
  Line line{lower(text.substr(start, key_end - start))};
  std::string rest = text.substr(std::min(text.find_first_not_of(" \t=", key_end), text.size()));
  for (const char* comment : {" #", "\t#"}) rest = rest.substr(0, rest.find(comment));
  try {
    line.words = shell_split(rest, "ssh_config");
  } catch (const InputError&) {
    line.words.clear();
  }
  return line;
}

}  // namespace

bool matches_patterns(const std::vector<std::string>& patterns, const std::string& host) {
  bool matched = false;
  for (const auto& pattern : patterns) {
    const bool negated = pattern.starts_with('!');
    std::string literal_brackets;
    for (const char c : pattern.substr(negated ? 1 : 0)) {
      if (c == '[') literal_brackets += '\\';
      literal_brackets += c;
    }
    if (::fnmatch(literal_brackets.c_str(), host.c_str(), 0) != 0) continue;
    if (negated) return false;
    matched = true;
  }
  return matched;
}

std::optional<std::string> HostConfig::get(const std::string& key) const {
  const auto found = values.find(key);
  return found == values.end() ? std::nullopt : std::optional(found->second.front());
}

void SshConfig::add_file(const std::string& path, const std::string& include_base,
                         const std::string& home) {
  read(path, include_base, home, {}, 0);
}

void SshConfig::add_option(const std::string& option) {
  const auto line = parse_line(option);
  if (!line || line->key.empty() || line->words.empty() || contains(option, "\n")) {
    throw InputError(sformat("--ssh-option '{}' is not of the form Key=value", option));
  }
  settings_.push_back({{}, line->key, line->words});
}

void SshConfig::read(const std::string& path, const std::string& include_base,
                     const std::string& home, const Scope& outer, int depth) {
  constexpr int kDeepestInclude = 16;
  // A few files that include each other would otherwise be read millions of times.
  constexpr int kMostFiles = 4096;
  Scope scope = outer;
  const auto beyond_us = [&](const Scope& where, const std::string& what) {
    settings_.push_back({where, "", {what + " in " + path}});
  };
  for (const auto& text : split_copy(read_file(path).value_or(""), "\r\n")) {
    const auto line = parse_line(text);
    if (!line) continue;
    if (line->words.empty()) {
      beyond_us(scope, "an unreadable line");
    } else if (line->key == "host") {
      scope = outer;
      scope.push_back(line->words);
    } else if (line->key == "match") {
      scope = outer;
      if (line->words.size() == 1 && lower(line->words[0]) == "all") continue;
      beyond_us(outer, "Match");
      scope.emplace_back();  // Applies to no host, as far as we know.
    } else if (line->key == "include") {
      for (std::string pattern : line->words) {
        if (depth == kDeepestInclude || pattern.find_first_of("%$") != std::string::npos) {
          return beyond_us(outer, "Include");
        }
        if (pattern.starts_with("~/")) pattern.replace(0, 1, home);
        if (!pattern.starts_with('/')) pattern.insert(0, include_base + "/");
        for (const auto& file : expand_glob(pattern)) {
          if (++files_read_ > kMostFiles) return beyond_us(outer, "Include");
          read(file, include_base, home, scope, depth + 1);
        }
      }
    } else {
      settings_.push_back({scope, line->key, line->words});
    }
  }
}

HostConfig SshConfig::lookup(const std::string& host) const {
  HostConfig config;
  for (const auto& [scope, key, words] : settings_) {
    if (!std::ranges::all_of(scope, [&](const auto& list) { return matches_patterns(list, host); }))
      continue;
    if (key.empty()) {
      if (config.undecided.empty()) config.undecided = words.front();
    } else if (key == "identityfile") {
      config.values[key].push_back(words.front());
    } else {
      config.values.try_emplace(key, words);
    }
  }
  return config;
}

}  // namespace hvdrun::transport
