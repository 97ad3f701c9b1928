#pragma once

#include <span>
#include <string_view>

namespace hvdrun::agent {

struct HookFile {
  std::string_view path;  ///< Relative to the hook's folder.
  std::string_view text;
};

/// The files under launcher/agent/hook/python.
std::span<const HookFile> hook_files();

}  // namespace hvdrun::agent
