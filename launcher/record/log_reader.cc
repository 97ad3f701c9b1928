#include "launcher/record/log_reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.h"
#include "base/framing.h"
#include "base/text.h"

namespace hvdrun::record {
namespace {

constexpr size_t kBlockBytes = 256 << 10;

/// Returns 0 unless `bytes` start with the whole first line of a segment.
size_t header_size(std::string_view bytes, const std::string& path) {
  const size_t end = bytes.find('\n');
  if (!bytes.starts_with(kLogMagic) || end == std::string_view::npos) return 0;
  const auto version = parse_integer(bytes.substr(kLogMagic.size(), end - kLogMagic.size()));
  if (version > kLogVersion) throw NewerFormat(path, *version, kLogVersion);
  return version ? end + 1 : 0;
}

}  // namespace

std::vector<LogEntry> LogReader::read() {
  for (;;) {
    if (auto entries = read_segment(); !entries.empty()) return entries;
    const std::vector<int64_t> segments = folder_.segments();
    const auto next = std::ranges::upper_bound(segments, segment_);
    if (next == segments.end()) return {};
    // The segment is complete now, but may have grown since it was read.
    if (auto entries = read_segment(); !entries.empty()) return entries;
    // A listing can miss a file that is created meanwhile, but none older than one listed before.
    const std::vector<int64_t> again = folder_.segments();
    const auto earliest = std::ranges::upper_bound(again, segment_);
    segment_ = earliest == again.end() ? *next : *earliest;
    offset_ = 0;
  }
}

std::vector<LogEntry> LogReader::read_segment() {
  // NFS shows what another machine has added only to a file that is opened anew.
  const std::string path = folder_.segment_path(segment_);
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string block(kBlockBytes, '\0');
  const ssize_t got =
      file ? ::pread(file.get(), block.data(), block.size(), static_cast<off_t>(offset_)) : -1;
  if (got < 0 && errno != ENOENT && errno != ESTALE) throw_errno("cannot read " + path);
  std::string_view bytes(block.data(), std::max<ssize_t>(got, 0));
  if (offset_ == 0) {
    offset_ = header_size(bytes, path);
    if (offset_ == 0) return {};
    bytes.remove_prefix(offset_);
  }

  std::vector<LogEntry> entries;
  wire::FrameReader frames(kLongestEntryText + kFrameOverhead);
  frames.append(bytes);
  try {
    while (const auto frame = frames.next()) {
      entries.push_back(wire::decode<LogEntry>(*frame));
      offset_ += sizeof(uint32_t) + frame->size();
    }
  } catch (const wire::Malformed&) {
    return entries;  // A machine that crashes can leave zeros at the end of a file.
  }
  return entries;
}

}  // namespace hvdrun::record
