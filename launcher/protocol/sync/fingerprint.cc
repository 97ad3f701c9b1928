#include "launcher/protocol/sync/fingerprint.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/protocol/sync/digest.h"
#include "launcher/protocol/sync/file_tree.h"

namespace hvdrun::sync {
namespace {

bool is_compiled(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  char head[SELFMAG];
  return ::read(file.get(), head, SELFMAG) == SELFMAG && std::string_view(head, SELFMAG) == ELFMAG;
}

std::string fingerprint(const std::string& script, const std::string& directory) {
  if (!script.starts_with('/')) return digest_of_file(joined(directory, script)).value_or("");
  return is_compiled(script) ? "compiled" : digest_of_file(script).value_or("");
}

}  // namespace

std::vector<std::string> fingerprints(const std::vector<std::string>& scripts,
                                      const std::string& directory) {
  std::vector<std::string> values;
  values.reserve(scripts.size());
  for (const std::string& script : scripts) values.push_back(fingerprint(script, directory));
  return values;
}

}  // namespace hvdrun::sync
