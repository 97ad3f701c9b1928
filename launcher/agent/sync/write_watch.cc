#include "launcher/agent/sync/write_watch.h"

#include <poll.h>
#include <sys/inotify.h>

#include <algorithm>

namespace hvdrun::sync {
namespace {

// The user's other programs draw on the same supply of watches, which may be as small as 8,192.
constexpr int kMostFolders = 1000;
// A file that was written through mmap() shows only when it is closed.
constexpr uint32_t kEvents = IN_CREATE | IN_MOVE | IN_MODIFY | IN_CLOSE_WRITE | IN_ONESHOT;

bool is_folder(const Entry& entry) { return entry.kind == Entry::Kind::kFolder; }

}  // namespace

WriteWatch::WriteWatch(const std::string& copy, const Record& record) {
  if (std::ranges::count_if(record.entries, is_folder) > kMostFolders) return;
  Fd events(::inotify_init1(IN_CLOEXEC));
  const auto watch = [&](const std::string& folder) {
    return ::inotify_add_watch(events.get(), joined(copy, folder).c_str(), kEvents) >= 0;
  };
  const auto is_covered = [&](const Entry& entry) {
    return !is_folder(entry) || watch(entry.path);
  };
  if (events && watch("") && std::ranges::all_of(record.entries, is_covered)) {
    events_ = std::move(events);
  }
}

bool WriteWatch::is_surely_unchanged() const {
  pollfd readable{.fd = events_.get(), .events = POLLIN};
  return events_ && ::poll(&readable, 1, 0) == 0;
}

}  // namespace hvdrun::sync
