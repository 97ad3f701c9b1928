#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "base/wire.h"

/// A segment of a log is a line with kLogMagic and the version, and then frames of base/framing.h
/// that each hold a LogEntry. Any change to these bytes needs a new version.
namespace hvdrun::record {

inline constexpr std::string_view kLogMagic = "hvdrun-log ";
inline constexpr int kLogVersion = 1;
/// Longer output is split into several entries.
inline constexpr size_t kLongestEntryText = 32 << 10;
/// The most bytes that a frame adds to its text.
inline constexpr size_t kFrameOverhead = 64;

/// Which process and stream an entry is from.
struct LogSource {
  bool is_helper = false;  ///< With `process`, this mirrors a protocol::ProcessId.
  int32_t process = 0;
  std::optional<int32_t> rank;
  bool is_stderr = false;
  bool hidden = false;  ///< A flag such as --show-ranks kept it off the terminal.
  HVDRUN_WIRE_FIELDS(is_helper, process, rank, is_stderr, hidden)
};

struct LogEntry {
  enum class Kind : uint8_t {
    kOutput = 0,        ///< What a process wrote, which need not be whole lines.
    kMessage = 1,       ///< What the launcher printed itself.
    kProcessEnded = 2,  ///< The process's unfinished lines will get no more text.
    kAttemptEnded = 3,  ///< Like kProcessEnded, for all processes.
  };

  Kind kind = Kind::kOutput;
  /// How many bytes of text the job had logged before. A jump shows that some were dropped.
  uint64_t position = 0;
  int64_t time = 0;  ///< Seconds since 1970.
  LogSource source;
  std::string text;
  HVDRUN_WIRE_FIELDS(kind, position, time, source, text)
};

/// Appends the frame of an entry with the fields of `head` and the given `text`. The text is copied
/// only once.
inline void append_frame(std::string& out, const LogEntry& head, std::string_view text) {
  const size_t start = out.size();
  wire::Writer{out}(uint32_t{0}, head.kind, head.position, head.time, head.source,
                    static_cast<uint32_t>(text.size()));
  out += text;
  const auto length = static_cast<uint32_t>(out.size() - start - sizeof(uint32_t));
  std::memcpy(out.data() + start, &length, sizeof length);
}

}  // namespace hvdrun::record
