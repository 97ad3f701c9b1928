#include "launcher/agent/processes/scratch.h"

#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "device_probe/system_files.h"
#include "launcher/protocol/token.h"

namespace hvdrun::agent {
namespace {

std::string temporary_directory() {
  const char* chosen = std::getenv("TMPDIR");
  for (const char* folder : {chosen ? chosen : "", "/tmp", "/dev/shm"}) {
    if (folder[0] == '/' && ::access(folder, W_OK | X_OK) == 0) return folder;
  }
  return "/tmp";
}

void remove_tree(const std::string& root) {
  struct stat status{};
  if (::lstat(root.c_str(), &status) != 0 || status.st_uid != ::geteuid()) return;
  const auto remove_one = [](const char* path, const struct stat*, int, FTW*) {
    std::remove(path);
    return 0;
  };
  ::nftw(root.c_str(), remove_one, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

}  // namespace

Scratch::Scratch()
    : path_(temporary_directory() + "/hvdrun-" + protocol::make_token()),
      memory_path_("/dev/shm/hvdrun-" + protocol::make_token()) {}

void Scratch::create() {
  if (created_) return;
  if (::mkdir(path_.c_str(), 0700) != 0) throw_errno("cannot create " + path_);
  created_ = true;
}

void Scratch::create_with_memory() {
  create();
  if (::mkdir(memory_path_.c_str(), 0700) == 0 &&
      ::symlink(memory_path_.c_str(), (path_ + "/shm").c_str()) != 0) {
    throw_errno("cannot write to " + path_);
  }
}

void Scratch::clear(const std::string& kept) {
  if (!created_) return;
  for (const std::string& name : device_probe::SystemFiles().list(path_)) {
    if (name != kept && name != "shm") remove_tree(path_ + "/" + name);
  }
  for (const std::string& name : device_probe::SystemFiles().list(memory_path_)) {
    remove_tree(memory_path_ + "/" + name);
  }
}

void Scratch::remove() const {
  remove_tree(path_);
  remove_tree(memory_path_);
}

}  // namespace hvdrun::agent
