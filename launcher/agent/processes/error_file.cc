#include "launcher/agent/processes/error_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "base/text.h"

namespace hvdrun::agent {
namespace {

constexpr char kVariable[] = "TORCHELASTIC_ERROR_FILE";
constexpr char kNameStart[] = "/hvdrun-error.";
constexpr size_t kLongestFile = size_t{256} << 10;

}  // namespace

void add_error_file(Scratch& scratch, protocol::ProcessId id, protocol::Environment& environment) {
  if (!id.is_rank() || !environment.contains("TORCHELASTIC_RUN_ID")) return;
  if (environment.contains(kVariable)) return;
  try {
    scratch.create();
  } catch (const Error&) {
    return;
  }
  const std::string path = sformat("{}{}{}.json", scratch.path(), kNameStart, id.index);
  ::unlink(path.c_str());  // An earlier attempt may have left one.
  environment[kVariable] = path;
}

std::string error_file_in(const protocol::Environment& environment) {
  // A file that the user has named may be shared by all ranks, or left from an earlier job.
  const auto found = environment.find(kVariable);
  return found != environment.end() && contains(found->second, kNameStart) ? found->second : "";
}

std::string read_error_file(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  return read_file(path, kLongestFile).value_or("");
}

}  // namespace hvdrun::agent
