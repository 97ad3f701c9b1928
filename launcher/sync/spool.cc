#include "launcher/sync/spool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/format.h"
#include "launcher/protocol/sync/compression.h"

namespace hvdrun::sync {
namespace {

constexpr size_t kMemoryBytes = size_t{64} << 20;

[[noreturn]] void cannot_hold(const std::string& place) {
  throw Error(sformat(
      "--sync cannot keep this version of the folder in {}: {}\n  Set TMPDIR to a place with room.",
      place, errno_text()));
}

}  // namespace

Spool::Spool(uint64_t expected_bytes) {
  if (expected_bytes <= kMemoryBytes) file_.reset(::memfd_create("hvdrun-sync", MFD_CLOEXEC));
  if (file_) return;
  const char* const chosen = std::getenv("TMPDIR");
  place_ = chosen && *chosen ? chosen : "/tmp";
  std::string path = place_ + "/hvdrun-sync-XXXXXX";
  file_.reset(::mkostemp(path.data(), O_CLOEXEC));
  if (!file_) cannot_hold(place_);
  ::unlink(path.c_str());
}

void Spool::append(std::string_view bytes) {
  if (!write_all(file_.get(), bytes)) cannot_hold(place_);
  size_ += bytes.size();
}

const std::string& Spool::compressed(const std::vector<Range>& ranges) {
  std::string key(reinterpret_cast<const char*>(ranges.data()), ranges.size() * sizeof(Range));
  if (const auto found = cache_.find(key); found != cache_.end()) return found->second;
  for (; cached_bytes_ > kMemoryBytes; cached_in_order_.pop_front()) {
    cached_bytes_ -= cache_.extract(cached_in_order_.front()).mapped().size();
  }
  std::string bytes;
  for (const auto& [offset, size] : ranges) {
    bytes.resize(bytes.size() + size);
    if (::pread(file_.get(), &bytes[bytes.size() - size], size, offset) != ssize_t(size)) {
      cannot_hold(place_);
    }
  }
  const std::string& result = cache_[key] = compress(bytes);
  cached_bytes_ += result.size();
  cached_in_order_.push_back(std::move(key));
  return result;
}

}  // namespace hvdrun::sync
