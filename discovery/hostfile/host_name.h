#pragma once

#include <string>
#include <string_view>

namespace hvdrun::discovery {

/// Whether the names are equal but for case, or one is the other without its domain. Within one
/// allocation, that makes them one host. No name is looked up.
bool same_host_name(std::string_view first, std::string_view second);

/// Whether the name is "localhost", or this machine's name as same_host_name() sees it.
bool names_this_machine(std::string_view name);

}  // namespace hvdrun::discovery
