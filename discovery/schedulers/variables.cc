#include "discovery/schedulers/variables.h"

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"

namespace hvdrun::discovery {

std::string value_of(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : std::string(trim(found->second));
}

std::optional<std::string> first_set(const Environment& environment,
                                     std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (!value_of(environment, name).empty()) return name;
  }
  return std::nullopt;
}

HostList hostfile_in(const Environment& environment, const std::string& variable) try {
  return read_hostfile(value_of(environment, variable));
} catch (const InputError& error) {
  throw InputError(sformat("{}\n  The file is named by {}; -H or --hostfile overrides it.",
                           error.what(), variable));
}

}  // namespace hvdrun::discovery
