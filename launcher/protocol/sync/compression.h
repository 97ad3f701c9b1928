#pragma once

#include <string>
#include <string_view>

namespace hvdrun::sync {

/// One zstd frame.
std::string compress(std::string_view bytes);

/// Throws wire::Malformed unless `frame` is one that holds at most `limit` bytes.
std::string decompress(std::string_view frame, size_t limit);

}  // namespace hvdrun::sync
