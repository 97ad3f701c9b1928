#include "base/shell_words.h"

#include <cctype>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"

namespace hvdrun {

std::string shell_quote(std::string_view word) {
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::vector<std::string> shell_split(std::string_view text, std::string_view source) {
  std::vector<std::string> words;
  std::string word;
  bool in_word = false;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const bool escapes =
        c == '\\' && i + 1 < text.size() &&
        (quote == 0 || (quote == '"' && contains("\"\\$`", text.substr(i + 1, 1))));
    if (quote == 0 && std::isspace(static_cast<unsigned char>(c))) {
      if (std::exchange(in_word, false)) words.push_back(std::exchange(word, {}));
      continue;
    }
    in_word = true;
    if (escapes) {
      word += text[++i];
    } else if (quote == 0 && (c == '\'' || c == '"')) {
      quote = c;
    } else if (quote != 0 && c == quote) {
      quote = 0;
    } else {
      word += c;
    }
  }
  if (quote != 0) throw InputError(sformat("{} has a {} that is never closed", source, quote));
  if (in_word) words.push_back(word);
  return words;
}

}  // namespace hvdrun
