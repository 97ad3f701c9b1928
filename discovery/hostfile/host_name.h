#pragma once

#include <string>
#include <string_view>

namespace hvdrun::discovery {

/// Whether the names are equal ignoring case, or one is the other without its domain. Within one
/// allocation, such names denote the same host. Makes no DNS look-up.
bool same_host_name(std::string_view first, std::string_view second);

/// Whether the name is "localhost", or matches this machine's name according to same_host_name().
bool names_this_machine(std::string_view name);

}  // namespace hvdrun::discovery
