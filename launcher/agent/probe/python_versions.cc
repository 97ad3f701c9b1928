#include "launcher/agent/probe/python_versions.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/text.h"
#include "launcher/agent/processes/spawn.h"

namespace hvdrun::agent {
namespace {

constexpr size_t kLongestAnswer = size_t{64} << 10;

// The first line keeps the user's files in the job's folder from shadowing modules.
constexpr char kScript[] = R"(
import sys; sys.path[:] = [folder for folder in sys.path if folder]
print("\nversion Python %d.%d.%d" % sys.version_info[:3], flush=True)
from importlib import metadata
for names in ("torch", "tensorflow tensorflow-cpu tensorflow-gpu tensorflow-rocm tf-nightly",
              "keras", "jax", "jaxlib", "numpy", "hvdrun", "horovod"):
    for name in names.split():
        try:
            print("version", names.split()[0], metadata.version(name))
            break
        except Exception:
            pass
)";

}  // namespace

std::map<std::string, std::string> python_versions(const std::string& python,
                                                   const protocol::Environment& variables,
                                                   Duration limit) {
  if (python.empty()) return {};
  Pipe answer = make_pipe();
  const Fd null(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  const pid_t child = spawn({.command = {python, "-c", kScript},
                             .environment = variables,
                             .directory = ".",
                             .output = answer.write.get(),
                             .errors = null.get()});
  answer.write.reset();
  std::string text;
  const TimePoint deadline = Clock::now() + limit;
  bool has_ended = false;
  while (!has_ended && Clock::now() < deadline && text.size() < kLongestAnswer) {
    pollfd readable{.fd = answer.read.get(), .events = POLLIN};
    if (::poll(&readable, 1, 100) <= 0) continue;
    char buffer[4096];
    const ssize_t count = ::read(answer.read.get(), buffer, sizeof buffer);
    if (count > 0) text.append(buffer, count);
    has_ended = count == 0;
  }
  ::kill(child, SIGKILL);
  if (!has_ended) return {};
  ::waitpid(child, nullptr, 0);

  std::map<std::string, std::string> versions;
  for (const std::string_view line : split(text, "\n")) {
    const std::vector<std::string> words = split_copy(line, " ");
    if (words.size() == 3 && words[0] == "version") versions[words[1]] = words[2];
  }
  return versions;
}

}  // namespace hvdrun::agent
