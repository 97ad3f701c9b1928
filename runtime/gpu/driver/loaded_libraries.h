#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace hvdrun::gpu {

/// Returns the copies of a library such as "libnvrtc" that this process has loaded, in load order.
/// Any version matches, and so does a name like libnvrtc-672ee683.so.11.2, which a wheel gives to
/// its bundled copy.
std::vector<std::filesystem::path> loaded_libraries(std::string_view stem);

}  // namespace hvdrun::gpu
