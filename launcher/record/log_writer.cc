#include "launcher/record/log_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/format.h"
#include "launcher/record/log_entry.h"

namespace hvdrun::record {
namespace {

constexpr int kKeptSegments = 8;

}  // namespace

LogWriter::LogWriter(JobFolder folder, uint64_t limit)
    : folder_(std::move(folder)), segment_limit_(limit / kKeptSegments) {}

void LogWriter::add(std::string batch) {
  if (segment_bytes_ + batch.size() > segment_limit_) {
    file_.reset();
    ++segment_;
    segment_bytes_ = 0;
  }
  if (segment_bytes_ == 0) batch.insert(0, sformat("{}{}\n", kLogMagic, kLogVersion));
  segment_bytes_ += batch.size();
  unwritten_ = std::move(batch);
}

bool LogWriter::open_segment() {
  if (segment_ >= kKeptSegments) {
    ::unlink(folder_.segment_path(segment_ - kKeptSegments + 1).c_str());
  }
  const std::string path = folder_.segment_path(segment_);
  file_.reset(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  return static_cast<bool>(file_);
}

bool LogWriter::flush() {
  while (!unwritten_.empty()) {
    if (!file_ && !open_segment()) return false;
    const ssize_t written = ::write(file_.get(), unwritten_.data(), unwritten_.size());
    if (written <= 0) return false;
    unwritten_.erase(0, written);
  }
  return true;
}

void LogWriter::publish() {
  // NFS sends a file's data whenever one of its descriptors is closed. A local disk does nothing.
  if (file_) Fd(::fcntl(file_.get(), F_DUPFD_CLOEXEC, 0)).reset();
}

}  // namespace hvdrun::record
