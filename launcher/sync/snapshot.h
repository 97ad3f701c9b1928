#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "launcher/protocol/sync/file_tree.h"
#include "launcher/sync/spool.h"

namespace hvdrun::sync {

/// Starts the name of the file by which a host learns that it shares the folder.
inline constexpr std::string_view kMarkerPrefix = ".hvdrun-marker-";

/// The version of a folder that a job runs, which later edits do not change.
class Snapshot {
 public:
  /// Throws InputError if the folder holds more than `limit` bytes to send, or cannot be read.
  Snapshot(std::string folder, uint64_t limit);

  [[nodiscard]] const std::string& folder() const { return folder_; }
  /// With parents first.
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] const std::string& version() const { return version_; }
  /// For Manifest::entries.
  const std::string& manifest();

  Spool& spool() { return *spool_; }
  /// Where the spool has the content of the entry at `place`.
  [[nodiscard]] Spool::Range range_of(size_t place) const {
    return {offsets_[place], entries_[place].size};
  }

  /// A file of code or settings, or one of `scripts`, that has been changed or removed in the
  /// folder since. Empty if there is none.
  [[nodiscard]] std::string edited_code(const std::vector<std::string>& scripts) const;

 private:
  std::string folder_;
  std::vector<Entry> entries_;
  std::vector<uint64_t> offsets_;
  std::optional<Spool> spool_;
  std::string version_;
  std::string manifest_;
};

}  // namespace hvdrun::sync
