#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace hvdrun::gpu {

/// The process's copies of a library such as "libnvrtc", in the order of their loading. Any version
/// counts, and so does a name like libnvrtc-672ee683.so.11.2, which a wheel gives to its own copy.
std::vector<std::filesystem::path> loaded_libraries(std::string_view stem);

}  // namespace hvdrun::gpu
