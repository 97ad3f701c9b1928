#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "launcher/protocol/environment.h"
#include "launcher/protocol/sync/file_tree.h"

namespace hvdrun::sync {

/// While these stay the same, so do the content of a file and the names in a folder.
struct Stamp {
  uint64_t inode = 0;
  int64_t changed_seconds = 0;
  int64_t changed_nanoseconds = 0;
  int64_t modified_seconds = 0;
  int64_t modified_nanoseconds = 0;
  uint64_t size = 0;
  uint32_t mode = 0;

  static Stamp of(const struct stat& status);
  bool operator==(const Stamp&) const = default;
  HVDRUN_WIRE_FIELDS(inode, changed_seconds, changed_nanoseconds, modified_seconds,
                     modified_nanoseconds, size, mode)
};

/// What was put into a copy. Nothing else is ever removed from it, but for Python's caches.
struct Record {
  std::string id;       ///< See Placed::copy_id.
  std::string version;  ///< See Offer::version.
  std::vector<Entry> entries;
  /// One for each entry. It is set for files, and for folders that hold just their entries.
  std::vector<Stamp> stamps;
  HVDRUN_WIRE_FIELDS(id, version, entries, stamps)
};

struct CopyName {
  std::string project;
  std::string name;
};

/// One user's copies on a host, which agents on several hosts may share. In version 1:
///
///     v1/NAME/                  a copy
///     v1/.records/PROJECT.NAME  its Record, after a line with the format's version
///     v1/.incoming/PROJECT/     a copy that is being made, in which no rank has run
///     v1/.lock                  one byte of it is locked for each project and copy in use
///
/// Methods throw Error. Locks last until they are released, or the Store is destroyed.
class Store {
 public:
  /// Creates it where needed. `variables` are those that ranks get.
  explicit Store(const protocol::Environment& variables);

  [[nodiscard]] std::string path_of(const CopyName& copy) const { return joined(root_, copy.name); }
  [[nodiscard]] std::string incoming(const std::string& project = "") const;

  /// False if other hosts may write to it, whose changes this one would see late.
  [[nodiscard]] bool is_on_own_disk() const;

  enum class Lock { kShared, kExclusive };
  /// `name` is that of a project or a copy. False if another agent is in the way.
  bool try_lock(const std::string& name, Lock kind);
  void unlock(const std::string& name);

  /// Those that have a record, the latest first.
  [[nodiscard]] std::vector<CopyName> copies() const;
  /// Nothing if it is missing or damaged.
  [[nodiscard]] std::optional<Record> read(const CopyName& copy) const;
  /// Needs the project's incoming folder.
  void write(const CopyName& copy, const Record& record) const;
  /// Gives a copy another name, and its record another id of the same length.
  void hand_over(const CopyName& from, const CopyName& to, const std::string& id) const;
  void forget(const CopyName& copy) const;

 private:
  [[nodiscard]] std::string record_path(const CopyName& copy) const;
  bool set_lock(const std::string& name, short type);

  std::string root_;
  Fd lock_;
};

}  // namespace hvdrun::sync
