#pragma once

#include <string_view>

#include "base/text.h"

namespace hvdrun::agent {

/// Whether a Python file belongs to Python or to an installed package, judging by its path. It is
/// for frames that do not come from the hook, which knows where its Python is installed.
inline bool is_library_file(std::string_view path) {
  return path.starts_with("<frozen ") || contains(path, "/site-packages/") ||
         contains(path, "/dist-packages/") || contains(path, "/lib/python3.") ||
         contains(path, "/lib64/python3.");
}

}  // namespace hvdrun::agent
