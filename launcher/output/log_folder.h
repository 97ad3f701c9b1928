#pragma once

#include <string>

#include "base/fd.h"

namespace hvdrun::launcher {

/// The folder of --output-filename, locked for one job. No log is ever erased: the logs of an
/// earlier run are moved to the subfolder `earlier.N`, and if a running job holds the lock, this
/// job uses the subfolder `concurrent.N`. The launcher's own messages are saved in `hvdrun.log`.
class LogFolder {
 public:
  struct File {
    std::string path;
    Fd fd;
  };

  /// Throws InputError if the folder cannot be created, as open() does for a file.
  explicit LogFolder(std::string path);

  /// `rank` is padded to `digits` in the name of its folder.
  [[nodiscard]] File open(int rank, size_t digits, const std::string& stream) const;

 private:
  std::string path_;
  Fd lock_;
};

}  // namespace hvdrun::launcher
