#pragma once

#include <string>
#include <string_view>

namespace hvdrun {

/// Returns UTF-8 text without its byte order mark and with "\n" line ends, and otherwise unchanged.
/// If `bytes` is not UTF-8, throws an InputError that names `source` and says how to convert it.
std::string decode_text_file(std::string_view bytes, std::string_view source);

/// Reads a file or a pipe that the user named. Throws InputError if it is unreadable or longer than
/// `limit` bytes. `what` names the kind of file in the message, such as "hostfile".
std::string read_input_file(const std::string& path, std::string_view what, size_t limit);

}  // namespace hvdrun
