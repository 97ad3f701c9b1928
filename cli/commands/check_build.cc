#include <unistd.h>

#include <set>

#include "base/error.h"
#include "base/format.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "cli/commands/commands.h"
#include "launcher/hosts/survey.h"
#include "launcher/transport/carrier/child.h"

namespace hvdrun::cli {
namespace {

/// Prints the frameworks that are installed along with hvdrun's module for them, importing none.
constexpr char kListFrameworks[] = R"(
from importlib.util import find_spec
import os
package = find_spec("hvdrun")
for folder in package.submodule_search_locations if package else ():
    for name in ("tensorflow", "torch", "jax"):
        if os.path.isdir(os.path.join(folder, name)) and find_spec(name):
            print(name)
)";

/// Prefers the Python of hvdrun's own environment, even if that environment is not activated.
std::string find_python() {
  const std::string own = own_executable();
  const std::string beside = find_program("python3", own.substr(0, own.rfind('/')));
  return beside.empty() ? find_program("python3") : beside;
}

std::string output_of(const std::vector<std::string>& command) {
  EventLoop loop;
  transport::Child child(loop, command);
  FdWatcher watcher(loop, child.stream());
  std::string output;
  watcher.on_readable([&] {
    char bytes[4096];
    const ssize_t size = read(child.stream(), bytes, sizeof bytes);
    if (size > 0) output.append(bytes, size);
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) loop.stop();
  });
  Timer deadline(loop);
  deadline.after(std::chrono::minutes(1), [&] {
    child.terminate();
    throw Error(sformat("{} did not answer within a minute", command[0]));
  });
  loop.run();
  return output;
}

}  // namespace

Outcome check_build(const launcher::JobSpec& job) {
  launcher::JobSpec here;
  here.inherited_environment = job.inherited_environment;
  here.environment = job.environment;
  const launcher::HostSurvey machine = launcher::survey_hosts(here).hosts.at(0);
  if (!machine.failure.empty()) throw Error("cannot probe this machine: " + machine.failure);

  std::set<std::string> present = {"Gloo"};
  for (const device_probe::Library& library : machine.report.devices.libraries) {
    if (library.loaded) present.insert(library.name == "RCCL" ? "NCCL" : library.name);
  }
  if (const std::string python = find_python(); !python.empty()) {
    const std::string names = output_of({python, "-c", kListFrameworks});
    for (const std::string_view name : split(names, "\n")) present.emplace(name);
  }

  const auto row = [&](const char* label, const char* name = nullptr) {
    return sformat("    [{}] {}\n", present.contains(name ? name : label) ? 'X' : ' ', label);
  };
  return {"hvdrun v" HVDRUN_VERSION ":\n\nAvailable Frameworks:\n" +
          row("TensorFlow", "tensorflow") + row("PyTorch", "torch") + row("MXNet") +
          row("JAX", "jax") + "\nAvailable Controllers:\n" + row("MPI") + row("Gloo") +
          "\nAvailable Tensor Operations:\n" + row("NCCL") + row("DDL") + row("CCL") + row("MPI") +
          row("Gloo")};
}

}  // namespace hvdrun::cli
