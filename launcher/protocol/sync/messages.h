#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/wire.h"
#include "launcher/protocol/sync/file_tree.h"

/// The --sync messages, which travel in SyncFrames. → is from the launcher, and ← from the agent.
/// Before the host is probed:
///
///     Offer →   ← NeedManifest, Manifest →   ← Wanted, Block →, ← Taken, ...   ← Placed
///
/// A host that shares the folder, or has this version already, answers the Offer with Placed. When
/// an agent that has run ranks in a copy is about to exit:
///
///     ← Written, Fetch →   ← Piece, Taken →, ...   ← Returned
namespace hvdrun::sync {

/// The size of a Block before compression, and roughly the size of a Piece.
inline constexpr size_t kBlockBytes = size_t{256} << 10;
/// How many Blocks or Pieces may be unacknowledged (see Taken). This bounds the data that other
/// messages have to queue behind.
inline constexpr int kWindow = 16;

struct Offer {
  std::string folder;  ///< The path of the launcher's folder.
  /// If this path exists on the host, the host shares the launcher's folder and needs no copy.
  /// Empty if the host must make a copy.
  std::string proof;
  std::string subfolder;  ///< Where ranks run, inside the folder; may be empty.
  std::string project;    ///< The same for all jobs that send this folder.
  std::string name;       ///< The name of this job's copy.
  std::string version;    ///< A digest of the manifest.
  HVDRUN_WIRE_FIELDS(folder, proof, subfolder, project, name, version)
};

struct NeedManifest {
  HVDRUN_WIRE_FIELDS()
};

struct Manifest {
  std::string entries;  ///< A list of Entry with parents first, encoded and compressed.
  HVDRUN_WIRE_FIELDS(entries)
};

/// The files whose contents the host lacks, by their index in the manifest.
struct Wanted {
  std::vector<uint32_t> files;
  HVDRUN_WIRE_FIELDS(files)
};

/// The next chunk of the wanted files' concatenated contents, compressed.
struct Block {
  std::string bytes;
  HVDRUN_WIRE_FIELDS(bytes)
};

/// Acknowledges one Block or Piece.
struct Taken {
  bool wants_more = true;
  HVDRUN_WIRE_FIELDS(wants_more)
};

/// Sent about once a second while the host makes progress but has no other message to send.
struct Working {
  HVDRUN_WIRE_FIELDS()
};

struct Placed {
  std::string copy;  ///< The path of the copy. Empty if the host shares the folder.
  /// Equal for hosts that use the very same copy, as they do if they share a home folder.
  std::string copy_id;
  HVDRUN_WIRE_FIELDS(copy, copy_id)
};

/// What ranks have added to the copy, or changed in it.
struct Written {
  std::vector<std::string> names;  ///< The first few top-level names with changes.
  uint64_t name_count = 0;
  uint64_t bytes = 0;
  HVDRUN_WIRE_FIELDS(names, name_count, bytes)
};

/// Asks for what was written at or below these paths.
struct Fetch {
  std::vector<std::string> paths;
  HVDRUN_WIRE_FIELDS(paths)
};

struct Piece {
  /// A folder, a link, or the next bytes of a file.
  struct Part {
    Entry entry;
    std::string bytes;
    bool is_last = true;
    HVDRUN_WIRE_FIELDS(entry, bytes, is_last)
  };
  std::vector<Part> parts;
  HVDRUN_WIRE_FIELDS(parts)
};

struct Returned {
  std::string error;  ///< Empty if everything was sent.
  HVDRUN_WIRE_FIELDS(error)
};

using ToHost = std::variant<Offer, Manifest, Block, Fetch, Taken>;
using FromHost =
    std::variant<NeedManifest, Wanted, Taken, Working, Placed, Written, Piece, Returned>;

}  // namespace hvdrun::sync
