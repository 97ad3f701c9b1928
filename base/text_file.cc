#include "base/text_file.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"

namespace hvdrun {
namespace {

void append_utf8(std::string& text, char32_t code) {
  const int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr unsigned kLead[] = {0x00, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(kLead[tail] | code >> (6 * tail));
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
}

std::string from_utf16(std::string_view bytes, bool little_endian) {
  const auto unit = [&](size_t at) -> char32_t {
    const unsigned char first = bytes[at];
    const unsigned char second = bytes[at + 1];
    return little_endian ? second << 8 | first : first << 8 | second;
  };
  std::string text;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if (code >= 0xd800 && code < 0xdc00 && at + 3 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    append_utf8(text, code);
  }
  return text;
}

std::string to_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe")) return from_utf16(bytes, true);
  if (bytes.starts_with("\xfe\xff")) return from_utf16(bytes, false);
  // Without a mark, UTF-16 shows by the empty half of its first character.
  if (bytes.size() >= 2 && (bytes[0] == 0) != (bytes[1] == 0)) {
    return from_utf16(bytes, bytes[1] == 0);
  }
  return std::string(bytes);
}

constexpr std::pair<std::string_view, std::string_view> kReplacements[] = {
    {"\r\r\n", "\n"},  // CRLF converted twice
    {"\r\n", "\n"},   {"\r", "\n"},    {"\ufeff", ""},  {"\u200b", ""},
    {"\u200e", ""},   {"\u2060", ""},  {"\x1a", ""},    {"\u00a0", " "},
    {"\u202f", " "},  {"\u2009", " "}, {"\u3000", " "}, {"\f", " "},
};

}  // namespace

std::string plain_text(std::string_view bytes, std::string_view source) {
  const std::string decoded = to_utf8(bytes);
  if (decoded.find('\0') != std::string::npos) {
    throw InputError(sformat("{} is not a text file\n  Save it as plain text, in UTF-8.", source));
  }
  std::string text;
  for (std::string_view rest = decoded; !rest.empty();) {
    const bool ordinary = rest[0] >= ' ' && rest[0] <= '~';
    const auto* const found =
        ordinary ? std::end(kReplacements)
                 : std::find_if(std::begin(kReplacements), std::end(kReplacements),
                                [&](const auto& entry) { return rest.starts_with(entry.first); });
    const bool replaced = found != std::end(kReplacements);
    text += replaced ? found->second : rest.substr(0, 1);
    rest.remove_prefix(replaced ? found->first.size() : 1);
  }
  return text;
}

std::string read_text_file(const std::string& path, std::string_view what, size_t limit) {
  const auto bytes = read_file(path, limit);
  if (bytes) return plain_text(*bytes, path);
  if (errno == EFBIG) {
    throw InputError(sformat("the {} {} is over {} MiB long\n  Check that it is the right file.",
                             what, path, limit >> 20));
  }
  throw InputError(sformat("cannot read the {} {}: {}", what, path, errno_text()));
}

}  // namespace hvdrun
