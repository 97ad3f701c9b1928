#pragma once

#include <string>
#include <string_view>

namespace hvdrun {

/// Text as an editor on any system may have saved it, made plain: UTF-8 from UTF-16, "\n" line
/// ends, no byte order mark or invisible characters, and ordinary spaces for the no-break kinds.
/// Throws InputError, naming `source`, if the bytes are not text.
std::string plain_text(std::string_view bytes, std::string_view source);

/// Reads a file or a pipe of at most `limit` bytes as plain_text(). Throws InputError; `what` is
/// such as "hostfile".
std::string read_text_file(const std::string& path, std::string_view what, size_t limit);

}  // namespace hvdrun
