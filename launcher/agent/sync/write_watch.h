#pragma once

#include <string>

#include "base/fd.h"
#include "launcher/agent/sync/store.h"

namespace hvdrun::sync {

/// Has the kernel note the first change in each folder of a copy, so that a copy in which nothing
/// has happened need not be searched file by file.
class WriteWatch {
 public:
  /// One that watches nothing.
  WriteWatch() = default;
  /// The copy must be just as `record` says, and on a file system that only this host writes to.
  WriteWatch(const std::string& copy, const Record& record);

  /// False also where the kernel would not watch.
  [[nodiscard]] bool is_surely_unchanged() const;

 private:
  Fd events_;
};

}  // namespace hvdrun::sync
