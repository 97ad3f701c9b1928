#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "launcher/protocol/sync/digest.h"
#include "launcher/protocol/sync/messages.h"

namespace hvdrun::sync {

/// The files that --sync-back has fetched from one copy. They stay in a staging folder of their own
/// until the job ends.
class ReturnedFiles {
 public:
  /// `folder` is created with the first file. Only paths at or below one of `asked` are accepted.
  ReturnedFiles(std::string folder, std::vector<std::string> asked)
      : folder_(std::move(folder)), asked_(std::move(asked)) {}

  /// Throws Error.
  void add(const Piece::Part& part);
  /// Removes the partly received file, if there is one.
  void drop_unfinished();

  [[nodiscard]] const std::string& folder() const { return folder_; }
  /// The completely received entries by path, with the files' digests.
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

/// Moves everything at or below `path` from `sources` to the same place in `folder`. Returns an
/// empty string on success, and otherwise the reason. If a file would replace a different one, or
/// the sources disagree, nothing is moved, so that the results of two runs are never mixed.
std::string move_into_place(const std::string& path, const std::vector<ReturnedFiles*>& sources,
                            const std::string& folder);

}  // namespace hvdrun::sync
