#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "launcher/protocol/environment.h"
#include "launcher/protocol/sync/file_tree.h"

namespace hvdrun::sync {

/// The stat() fields used to detect changes. While they stay the same, so does a file's content or
/// a folder's list of names.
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

/// Lists what --sync put into a copy. Nothing else is ever removed from the copy, except Python's
/// caches.
struct Record {
  std::string id;       ///< See Placed::copy_id.
  std::string version;  ///< See Offer::version.
  std::vector<Entry> entries;
  /// One stamp for each entry. Set for files, and for folders that hold only their recorded
  /// entries.
  std::vector<Stamp> stamps;
  HVDRUN_WIRE_FIELDS(id, version, entries, stamps)
};

struct CopyName {
  std::string project;
  std::string name;
};

/// The folder in which a host keeps one user's --sync copies. Agents on several hosts may share it.
/// The layout of version 1:
///
///     v1/NAME/                  a copy
///     v1/.records/PROJECT.NAME  its Record, after a line with the format's version
///     v1/.incoming/PROJECT/     a copy that is being made, in which no rank has run
///     v1/.lock                  one byte of it is locked for each project and copy in use
///
/// Methods throw Error. Locks last until they are released, or the Store is destroyed.
class Store {
 public:
  /// Creates the store's folders if they are missing. `variables` is the ranks' environment.
  explicit Store(const protocol::Environment& variables);

  [[nodiscard]] std::string path_of(const CopyName& copy) const { return joined(root_, copy.name); }
  [[nodiscard]] std::string incoming(const std::string& project = "") const;

  /// False if other hosts may write to the store, since this host would see their changes late.
  [[nodiscard]] bool is_on_own_disk() const;

  enum class Lock { kShared, kExclusive };
  /// `name` names a project or a copy. Returns false if another agent holds a conflicting lock.
  bool try_lock(const std::string& name, Lock kind);
  void unlock(const std::string& name);

  /// Lists the copies that have a record, the latest first.
  [[nodiscard]] std::vector<CopyName> copies() const;
  /// Returns nullopt if the record is missing or damaged.
  [[nodiscard]] std::optional<Record> read(const CopyName& copy) const;
  /// The project's incoming folder must exist.
  void write(const CopyName& copy, const Record& record) const;
  /// Renames a copy and replaces its record's id. `id` must have the same length as the old id.
  void hand_over(const CopyName& from, const CopyName& to, const std::string& id) const;
  void forget(const CopyName& copy) const;

 private:
  [[nodiscard]] std::string record_path(const CopyName& copy) const;
  bool set_lock(const std::string& name, short type);

  std::string root_;
  Fd lock_;
};

}  // namespace hvdrun::sync
