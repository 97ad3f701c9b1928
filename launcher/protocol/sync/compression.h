#pragma once

#include <string>
#include <string_view>

namespace hvdrun::sync {

/// Returns a single Zstandard frame.
std::string compress(std::string_view bytes);

/// Throws wire::Malformed unless `frame` is valid and decompresses to at most `limit` bytes.
std::string decompress(std::string_view frame, size_t limit);

}  // namespace hvdrun::sync
