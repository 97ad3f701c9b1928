#include "discovery/schedulers/scheduler_program.h"

#include "base/paths.h"
#include "base/text.h"

namespace hvdrun::discovery {

std::vector<std::string> find_scheduler_program(const Environment& environment,
                                                const std::string& name,
                                                const std::vector<std::string>& folders) {
  std::vector<std::string> searched = split_copy(value_of(environment, "PATH"), ":");
  searched.insert(searched.end(), folders.begin(), folders.end());
  for (const std::string& folder : searched) {
    if (!folder.starts_with('/')) continue;
    if (std::string path = find_program(name, folder); !path.empty()) return {std::move(path)};
  }
  return {};
}

}  // namespace hvdrun::discovery
