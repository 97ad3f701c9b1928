#include "launcher/agent/probe/nccl_config.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/fd.h"
#include "base/format.h"
#include "base/text.h"
#include "launcher/protocol/account.h"

namespace hvdrun::agent {
namespace {

using device_probe::Vendor;

/// A home folder may be shared by hosts of both vendors, so the other vendor's files do not count.
std::vector<std::string> file_names(const device_probe::HostReport& devices) {
  const auto has = [&](Vendor vendor) {
    return std::ranges::any_of(devices.accelerators,
                               [&](const auto& gpu) { return gpu.vendor == vendor; });
  };
  if (has(Vendor::kNvidia) == has(Vendor::kAmd)) return {"nccl.conf", "rccl.conf"};
  return {has(Vendor::kNvidia) ? "nccl.conf" : "rccl.conf"};
}

/// Every file that some release reads. NCCL_CONF_FILE replaces the home folder's file only since
/// NCCL 2.23. The home folder is $HOME since 2.30, and came from the password database before.
std::vector<std::string> config_files(const protocol::Environment& environment,
                                      const device_probe::HostReport& devices) {
  std::vector<std::string> files;
  if (environment.contains("NCCL_CONF_FILE")) files.push_back(environment.at("NCCL_CONF_FILE"));
  for (const std::string& name : file_names(devices)) {
    if (environment.contains("HOME")) files.push_back(environment.at("HOME") + "/." + name);
    files.push_back(transport::local_account().home + "/." + name);
    files.push_back("/etc/" + name);
  }
  return files;
}

/// NCCL takes everything before a line's first '=' as the name, including spaces and "export".
bool sets(const std::string& path, const std::string& name) {
  // Reading a pipe would block, or take its contents away from the ranks.
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  return contains("\n" + read_file(path).value_or(""), sformat("\n{}=", name));
}

}  // namespace

std::string nccl_file_setting(const std::string& name, const protocol::Environment& environment,
                              const device_probe::HostReport& devices) {
  for (const std::string& path : config_files(environment, devices)) {
    if (sets(path, name)) return path;
  }
  return "";
}

}  // namespace hvdrun::agent
