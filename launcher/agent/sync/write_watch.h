#pragma once

#include <string>

#include "base/fd.h"
#include "launcher/agent/sync/store.h"

namespace hvdrun::sync {

/// Watches each folder of a copy with inotify, so that an unchanged copy need not be checked file
/// by file.
class WriteWatch {
 public:
  /// Watches nothing.
  WriteWatch() = default;
  /// The copy must match `record` exactly, and be on a file system that only this host writes to.
  WriteWatch(const std::string& copy, const Record& record);

  /// Returns false if something has changed, or if the folders could not be watched.
  [[nodiscard]] bool is_surely_unchanged() const;

 private:
  Fd events_;
};

}  // namespace hvdrun::sync
