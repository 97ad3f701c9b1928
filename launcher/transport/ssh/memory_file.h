#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"

namespace hvdrun::transport {

/// Text that libssh or a child process can open by its path, even on a read-only file system.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view text) : file_(::memfd_create("hvdrun", MFD_CLOEXEC)) {
    // ssh closes the descriptors that it inherits, so the path needs this process's id instead of
    // /proc/self.
    char self[32] = {};
    if (!file_ || !write_all(file_.get(), text) ||
        ::readlink("/proc/self", self, sizeof self - 1) < 0) {
      throw_errno("cannot prepare a file for SSH");
    }
    path_ = sformat("/proc/{}/fd/{}", std::string(self), file_.get());
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  Fd file_;
  std::string path_;
};

}  // namespace hvdrun::transport
