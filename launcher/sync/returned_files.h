#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "launcher/protocol/sync/digest.h"
#include "launcher/protocol/sync/messages.h"

namespace hvdrun::sync {

/// What --sync-back has brought from one copy. It waits in a folder of its own until the job ends.
class ReturnedFiles {
 public:
  /// `folder` is created with the first file. Only what is at or below `asked` is taken.
  ReturnedFiles(std::string folder, std::vector<std::string> asked)
      : folder_(std::move(folder)), asked_(std::move(asked)) {}

  /// Throws Error.
  void add(const Piece::Part& part);
  /// Removes a file of which only the start has come.
  void drop_unfinished();

  [[nodiscard]] const std::string& folder() const { return folder_; }
  /// By path, with digests.
  [[nodiscard]] const std::map<std::string, Entry>& entries() const { return entries_; }

 private:
  void make_folders(std::string_view path) const;

  std::string folder_;
  std::vector<std::string> asked_;
  std::map<std::string, Entry> entries_;

  std::string open_path_;
  Fd file_;
  std::optional<Digest> digest_;
};

/// Moves everything at or below `path` from `sources` to the same place in `folder`, and returns
/// nothing. If a file would replace a different one there, or the sources disagree, it moves none,
/// so that two runs are never mixed, and says why.
std::string move_into_place(const std::string& path, const std::vector<ReturnedFiles*>& sources,
                            const std::string& folder);

}  // namespace hvdrun::sync
