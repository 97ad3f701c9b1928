#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/wire.h"

/// Describing, listing and reading trees of files. No function follows a symbolic link unless its
/// comment says so.
namespace hvdrun::sync {

/// Python's byte code, which is neither sent nor counted as something that ranks wrote.
inline constexpr std::string_view kPythonCache = "__pycache__";

/// On a host with a copy, entries of these variables that point into the launcher's folder are
/// rewritten to point into the copy.
inline constexpr std::string_view kSearchPathVariables[] = {"PYTHONPATH", "PATH",
                                                            "LD_LIBRARY_PATH"};

/// A file, folder or link in a tree. Hosts save entries on disk, so a change to these fields needs
/// a new version of the agent's Store.
struct Entry {
  enum class Kind : uint8_t { kFile, kFolder, kLink, kOther };

  std::string path;  ///< Relative to the root of its tree.
  Kind kind = Kind::kFile;
  uint32_t mode = 0;  ///< The nine permission bits. A folder always has rwx for its owner.
  /// `size` and `modified_ns` are 0 unless the entry is a file.
  uint64_t size = 0;
  int64_t modified_ns = 0;
  std::string content;  ///< A file's digest, or a link's target.

  bool operator==(const Entry&) const = default;
  HVDRUN_WIRE_FIELDS(path, kind, mode, size, modified_ns, content)
};

/// Leaves `content` empty.
Entry entry_for(std::string path, const struct stat& status);

struct Listed {
  std::string name;
  struct stat status;
};

/// Sorted by name. `folder` itself may be a link. Throws Error.
std::vector<Listed> list_folder(const std::string& folder);

/// Whether `path` is relative, and has no part that is empty, "." or "..".
bool is_plain_path(std::string_view path);
/// Whether `path` is `folder` or lies below it, comparing only the text. Every path is within an
/// empty `folder`.
bool is_within(std::string_view path, std::string_view folder);
/// Empty if `path` has no slash.
std::string_view parent_of(std::string_view path);
/// Joins the two with a slash. Either may be empty.
std::string joined(std::string_view folder, std::string_view name);

bool exists(const std::string& path);
/// Throws Error.
std::string link_target(const std::string& path);

/// Reads a regular file, following symbolic links, and calls `take` with each chunk. Returns false,
/// with errno set, if the file cannot be read.
bool read_in_parts(const std::string& path, const std::function<void(std::string_view)>& take);

/// Gives an open file the mode and time of `entry`, as far as its file system keeps them.
void set_mode_and_time(int fd, const Entry& entry);

/// Removes `path` recursively, and ignores errors.
void remove_tree(const std::string& path);

}  // namespace hvdrun::sync
