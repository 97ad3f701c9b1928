#pragma once

// fmt is compiled once, in format.cc, so that the agent needs no shared library for it and other
// files need only its small core header. format.cc does not include fmt's assertion handler, so
// fmt's assertions are turned off.
#define FMT_ASSERT(condition, message) ((void)0)
#include <fmt/core.h>

#include <string>

namespace hvdrun {

std::string vsformat(fmt::string_view pattern, fmt::format_args args);

/// fmt::format for built-in types and strings. Call this, not fmt::format.
template <typename... Args>
std::string sformat(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return vsformat(pattern, fmt::make_format_args(args...));
}

}  // namespace hvdrun
