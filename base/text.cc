#include "base/text.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "base/format.h"
#include "base/plain_text.h"

namespace hvdrun {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return result;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  size_t start = 0;
  while ((start = text.find_first_not_of(separators, start)) != std::string_view::npos) {
    pieces.push_back(text.substr(start, text.find_first_of(separators, start) - start));
    start += pieces.back().size();
  }
  return pieces;
}

std::vector<std::string> split_copy(std::string_view text, std::string_view separators) {
  const std::vector<std::string_view> pieces = split(text, separators);
  return {pieces.begin(), pieces.end()};
}

std::vector<std::string> split_at(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::string join(const std::vector<std::string>& words, std::string_view separator) {
  std::string text;
  for (const auto& word : words) {
    if (&word != words.data()) text += separator;
    text += word;
  }
  return text;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string to_hex(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += sformat("{:02x}", unsigned{byte});
  return text;
}

std::string from_hex(std::string_view text) {
  std::string bytes;
  for (; !text.empty(); text.remove_prefix(2)) {
    unsigned char byte = 0;
    const char* first = text.data();
    if (text.size() < 2 || std::from_chars(first, first + 2, byte, 16).ptr != first + 2) {
      throw Error("expected hexadecimal digits");
    }
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string last_line(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  std::string line = plain_text(text.substr(text.find_last_of("\r\n") + 1)).substr(0, 300);
  std::erase_if(line, [](unsigned char c) { return std::iscntrl(c) != 0; });
  return line;
}

std::string short_list(const std::vector<std::string>& items, size_t limit) {
  std::string text;
  for (size_t i = 0; i < std::min(items.size(), limit); ++i) text += (i ? ", " : "") + items[i];
  return items.size() > limit ? sformat("{} and {} more", text, items.size() - limit) : text;
}

std::string count_of(size_t count, std::string_view noun) {
  return sformat("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace hvdrun
