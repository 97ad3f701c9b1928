#include "launcher/record/masked_command.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace hvdrun::record {
namespace {

constexpr size_t kLongestCommand = 16 << 10;
constexpr std::string_view kSpaces = " \t";
constexpr std::string_view kCommandEnds = "\n;&|()`";
constexpr std::string_view kSecretEndings[] = {"token", "key", "secret", "password", "proxy"};

/// The NAME of a word that starts with NAME=, or else nothing.
std::string_view assigned_name(std::string_view word) {
  const std::string_view name = word.substr(0, word.find('='));
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return name.size() < word.size() && std::ranges::all_of(name, fits) ? name : "";
}

bool looks_like_a_variable(std::string_view name) {
  const std::string small = lower(name);
  return std::ranges::none_of(name, [](unsigned char c) { return std::islower(c) != 0; }) ||
         std::ranges::any_of(kSecretEndings, [&](auto word) { return small.ends_with(word); });
}

/// Takes the words of one command in order.
class Masker {
 public:
  /// The masked word, or nothing if the word sets no variable.
  std::string mask(std::string_view word) {
    const std::string_view name = assigned_name(word);
    if (!name.empty() && (before_program_ || looks_like_a_variable(name))) {
      return std::string(name) + "=...";
    }
    if (word.starts_with('-')) return "";
    before_program_ = word == "export" || word == "env" || word.ends_with("/env");
    return "";
  }

  [[nodiscard]] bool is_before_program() const { return before_program_; }

 private:
  bool before_program_ = true;
};

/// The length of the first word of a shell's text.
size_t word_length(std::string_view text) {
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\' && quote != '\'') {
      ++i;
    } else if (quote != 0 ? c == quote : c == '"' || c == '\'') {
      quote = quote != 0 ? '\0' : c;
    } else if (quote == 0 && (kSpaces.find(c) != text.npos || kCommandEnds.find(c) != text.npos)) {
      return i;
    }
  }
  return text.size();
}

std::string masked_text(std::string_view text, Masker masker) {
  std::string masked;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, std::max<size_t>(word_length(text), 1));
    text.remove_prefix(word.size());
    if (contains(kCommandEnds, word)) masker = {};
    if (contains(kCommandEnds, word) || contains(kSpaces, word)) {
      masked += word;
    } else if (word.size() > 2 && contains("\"'", word.substr(0, 1)) && word.back() == word[0]) {
      // Quotes may hold one assignment, or the text of another shell.
      const std::string_view inside = word.substr(1, word.size() - 2);
      const std::string hidden = masker.is_before_program() ? masker.mask(inside) : "";
      masked += word[0] + (hidden.empty() ? masked_text(inside, masker) : hidden) + word[0];
    } else {
      const std::string hidden = masker.mask(word);
      masked += hidden.empty() ? word : hidden;
    }
  }
  return masked;
}

}  // namespace

std::vector<std::string> masked_command(const std::vector<std::string>& command) {
  std::vector<std::string> words;
  size_t room = kLongestCommand;
  Masker masker;
  for (const std::string& whole : command) {
    const std::string_view word = std::string_view(whole).substr(0, room);
    const std::string before = words.empty() ? "" : words.back();
    const bool is_shell_text =
        before.starts_with('-') && !before.starts_with("--") && before.ends_with('c');
    std::string kept = is_shell_text ? masked_text(word, {}) : masker.mask(word);
    if (kept.empty()) kept = masked_text(word, masker);
    words.push_back(std::move(kept));
    if (whole.size() >= room) {
      words.back() += "...";
      break;
    }
    room -= whole.size() + 1;
  }
  return words;
}

}  // namespace hvdrun::record
