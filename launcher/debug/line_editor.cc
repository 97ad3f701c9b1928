#include "launcher/debug/line_editor.h"

#include <algorithm>
#include <map>

namespace hvdrun::debug {
namespace {

constexpr char control(char letter) { return static_cast<char>(letter & 0x1f); }

/// How many bytes the first key has. 0 if the rest of it has yet to arrive.
size_t key_length(std::string_view keys) {
  if (keys[0] != '\x1b') return 1;
  if (keys.starts_with("\x1bO")) return keys.size() < 3 ? 0 : 3;
  const launcher::ControlSequence sequence = launcher::control_sequence(keys);
  if (sequence.length == 0) return 1;
  return sequence.command == 0 ? 0 : sequence.length;
}

/// The Ctrl key that does the same as an arrow, Home, End or Delete. 0 for other sequences.
char control_key_for(std::string_view sequence) {
  static const std::map<std::string_view, char> letters{
      {"A", 'P'},  {"B", 'N'},  {"C", 'F'},  {"D", 'B'},  {"H", 'A'}, {"F", 'E'},
      {"1~", 'A'}, {"7~", 'A'}, {"4~", 'E'}, {"8~", 'E'}, {"3~", 'D'}};
  const auto found = letters.find(sequence.substr(2));
  return found == letters.end() ? '\0' : control(found->second);
}

}  // namespace

void LineEditor::begin(std::string prompt) {
  line_ = {std::move(prompt)};
  recalled_ = history_.size();
}

std::optional<std::string> LineEditor::feed(std::string& keys) {
  for (size_t length = 0; !keys.empty() && (length = key_length(keys)) > 0;) {
    const std::string key = keys.substr(0, length);
    keys.erase(0, length);
    if (key[0] == control('D') && line_.text.empty()) return "";
    if (key != "\n" && key != "\r") {
      press(key);
      continue;
    }
    if (!line_.text.empty() && (history_.empty() || history_.back() != line_.text)) {
      history_.push_back(line_.text);
    }
    return line_.text + "\n";
  }
  return std::nullopt;
}

void LineEditor::press(std::string_view key) {
  auto& [prompt, text, cursor] = line_;
  switch (key.size() > 1 ? control_key_for(key) : key[0]) {
    case control('A'):
      cursor = 0;
      return;
    case control('E'):
      cursor = text.size();
      return;
    case control('B'):
      cursor = previous();
      return;
    case control('F'):
      cursor = next();
      return;
    case control('P'):
      return recall(recalled_ - 1);
    case control('N'):
      return recall(recalled_ + 1);
    case control('H'):
    case '\x7f':
      return erase(previous(), cursor);
    case control('D'):
      return erase(cursor, next());
    case control('U'):
      return erase(0, cursor);
    case control('K'):
      return erase(cursor, text.size());
    case control('W'): {
      const std::string_view before = std::string_view(text).substr(0, cursor);
      const size_t word_end = before.find_last_not_of(' ') + 1;
      return erase(before.substr(0, word_end).rfind(' ') + 1, cursor);
    }
    default:
      if (key == "\t") key = "    ";
      if (static_cast<unsigned char>(key[0]) < ' ') return;
      text.insert(cursor, key);
      cursor += key.size();
  }
}

void LineEditor::recall(size_t position) {
  if (position > history_.size()) return;
  if (recalled_ == history_.size()) draft_ = line_.text;
  recalled_ = position;
  line_.text = position < history_.size() ? history_[position] : draft_;
  line_.cursor = line_.text.size();
}

void LineEditor::erase(size_t from, size_t to) {
  line_.text.erase(from, to - from);
  line_.cursor = from;
}

size_t LineEditor::previous() const {
  size_t at = std::max<size_t>(line_.cursor, 1) - 1;
  while (at > 0 && (line_.text[at] & 0xc0) == 0x80) --at;
  return at;
}

size_t LineEditor::next() const {
  const std::string_view rest = std::string_view(line_.text).substr(line_.cursor);
  return line_.cursor + (rest.empty() ? 0 : launcher::character_length(rest));
}

}  // namespace hvdrun::debug
