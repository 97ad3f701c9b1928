#pragma once

#include <string>
#include <string_view>

namespace hvdrun {

/// UTF-8 text without its byte order mark, and with "\n" line ends. No other character changes.
/// For anything but UTF-8 it throws an InputError that names `source` and says how to convert it.
std::string plain_text(std::string_view bytes, std::string_view source);

/// The bytes of a file or a pipe that the user named, at most `limit` of them. Throws InputError;
/// `what` is such as "hostfile".
std::string read_input_file(const std::string& path, std::string_view what, size_t limit);

}  // namespace hvdrun
