#pragma once

#include <string_view>

#include "discovery/hostfile/host_list.h"

/// A selection lists hosts, ranges or patterns with '*' and '?', separated by commas or, as in
/// DeepSpeed, by '@'. Each may be followed by GPU indices: "gpu[1-4],big:0,2-3". Both functions
/// keep the order of the list and throw InputError.
namespace hvdrun::discovery {

/// Keeps only the selected hosts, and on them only the selected GPUs, if any are named.
void include_hosts(HostList& list, std::string_view selection);

/// Drops the selected hosts, or only their selected GPUs. A name that is not in the list adds a
/// warning.
void exclude_hosts(HostList& list, std::string_view selection);

}  // namespace hvdrun::discovery
