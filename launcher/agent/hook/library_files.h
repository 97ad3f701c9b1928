#pragma once

#include <string_view>

#include "base/text.h"

namespace hvdrun::agent {

/// Guesses from its path whether a file belongs to Python or to an installed package. Use it for
/// frames from py-spy or faulthandler. The hook classifies its own frames, since it knows where its
/// Python is installed.
inline bool is_library_file(std::string_view path) {
  return path.starts_with("<frozen ") || contains(path, "/site-packages/") ||
         contains(path, "/dist-packages/") || contains(path, "/lib/python3.") ||
         contains(path, "/lib64/python3.");
}

}  // namespace hvdrun::agent
