#include "base/paths.h"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"

namespace hvdrun {

std::vector<std::string> expand_glob(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (::glob(pattern.c_str(), 0, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  ::globfree(&found);
  return paths;
}

std::string find_program(const std::string& name, std::string_view search_path) {
  const auto runs = [](const std::string& path) {
    struct stat status{};
    return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
           ::access(path.c_str(), X_OK) == 0;
  };
  if (contains(name, "/")) return runs(name) ? name : "";
  for (const auto& folder : split_copy(search_path, ":")) {
    if (runs(folder + "/" + name)) return folder + "/" + name;
  }
  return "";
}

std::string find_program(const std::string& name) {
  const char* search_path = std::getenv("PATH");
  return find_program(name, search_path ? search_path : "/usr/bin:/bin");
}

std::string own_executable() {
  char buffer[PATH_MAX];
  const ssize_t length = ::readlink("/proc/self/exe", buffer, sizeof buffer);
  if (length <= 0) throw_errno("cannot read /proc/self/exe");
  return {buffer, static_cast<size_t>(length)};
}

}  // namespace hvdrun
