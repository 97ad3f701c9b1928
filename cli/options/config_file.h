#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "cli/options/values.h"

namespace hvdrun::cli {

/// What to do with the value of each key. A key is "name" or "section.name".
using ConfigKeys = std::map<std::string, std::function<void(const Value&)>>;

/// Reads horovodrun's --config-file. Returns warnings about the keys that were skipped. Throws
/// InputError that names the line.
std::vector<std::string> apply_config_file(const std::string& path, const ConfigKeys& keys);

}  // namespace hvdrun::cli
