#include "launcher/agent/hook/python_hook.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/setting.h"
#include "base/text.h"
#include "contract/debugging.h"
#include "launcher/agent/hook/hook_files.h"

namespace hvdrun::agent {
namespace {

constexpr char kSwitchVariable[] = "HVDRUN_PYTHON_HOOK";

/// A launcher that runs inside a rank forwards that job's folder, which only exists on one host.
void drop_outer_hook(protocol::Environment& environment) {
  const auto path = environment.find("PYTHONPATH");
  if (path == environment.end()) return;
  std::vector<std::string> folders = split_at(path->second, ':');
  if (std::erase_if(folders,
                    [](const auto& folder) { return folder.ends_with(kHookFolderName); }) == 0) {
    return;
  }
  path->second = join(folders, ":");
  if (folders.empty()) environment.erase(path);
}

void make_folder(const std::string& path) {
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) throw_errno("cannot create " + path);
}

void install(Scratch& scratch) {
  const std::string folder = hook_folder(scratch);
  // This link tells the hook the agent's process id. It is made last, so it marks a whole folder.
  const std::string link = folder + "/agent";
  scratch.create();
  if (struct stat status{}; ::lstat(link.c_str(), &status) == 0) return;

  make_folder(folder);
  make_folder(hook_socket_folder(scratch));
  for (const HookFile& file : hook_files()) {
    const std::string path = folder + "/" + std::string(file.path);
    make_folder(path.substr(0, path.rfind('/')));
    const Fd out(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    if (!out || !write_all(out.get(), file.text)) throw_errno("cannot write " + path);
  }
  if (::symlink(std::to_string(::getpid()).c_str(), link.c_str()) != 0) {
    throw_errno("cannot create " + link);
  }
}

}  // namespace

bool add_python_hook(Scratch& scratch, protocol::Environment& environment) {
  drop_outer_hook(environment);
  environment.erase(contract::kDebugMarkerVariable);
  const auto setting = environment.find(kSwitchVariable);
  if (setting != environment.end() && !setting->second.empty() &&
      !read_switch(kSwitchVariable, setting->second)) {
    return false;
  }
  const std::string folder = hook_folder(scratch);
  if (folder.find(':') != std::string::npos) return false;  // PYTHONPATH cannot hold it.
  try {
    install(scratch);
  } catch (const Error&) {
    return false;  // The job runs as well without, and py-spy can still give stacks.
  }
  std::string& path = environment["PYTHONPATH"];
  path = path.empty() ? folder : folder + ":" + path;
  environment[contract::kDebugMarkerVariable] = debugging_marker(scratch);
  return true;
}

std::string hook_folder(const Scratch& scratch) { return scratch.path() + "/" + kHookFolderName; }

std::string debugging_marker(const Scratch& scratch) { return scratch.path() + "/debugging"; }

std::string hook_socket_folder(const Scratch& scratch) { return hook_folder(scratch) + "/run"; }

std::string hook_standby_folder(const Scratch& scratch) {
  return hook_folder(scratch) + "/standbys";
}

}  // namespace hvdrun::agent
