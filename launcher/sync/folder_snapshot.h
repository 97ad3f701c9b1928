#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "launcher/protocol/sync/file_tree.h"
#include "launcher/sync/spool.h"

namespace hvdrun::sync {

/// The name prefix of the marker file that the launcher creates in its folder. A host that sees the
/// file shares the folder. See Offer::proof.
inline constexpr std::string_view kMarkerPrefix = ".hvdrun-marker-";

/// The contents of a folder as read at the start of a job. Later edits do not change the snapshot.
class FolderSnapshot {
 public:
  /// Throws InputError if the folder holds more than `limit` bytes to send, or cannot be read.
  FolderSnapshot(std::string folder, uint64_t limit);

  [[nodiscard]] const std::string& folder() const { return folder_; }
  /// Parents come first.
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] const std::string& version() const { return version_; }
  /// For Manifest::entries.
  const std::string& manifest();

  Spool& spool() { return *spool_; }
  /// Where the spool holds the content of `entries()[place]`.
  [[nodiscard]] Spool::Range range_of(size_t place) const {
    return {offsets_[place], entries_[place].size};
  }

  /// Returns a code or configuration file, or one of `scripts`, that has been changed or removed in
  /// the folder since the snapshot was taken. Empty if there is none.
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
