#include "launcher/sync/send_progress.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "launcher/spec/sync_options.h"

namespace hvdrun::sync {
namespace {

using launcher::size_text;

constexpr Duration kShortestPause = std::chrono::seconds(2);
constexpr Duration kLongestPause = std::chrono::seconds(30);

}  // namespace

void SendProgress::begin(uint64_t bytes) {
  if (running_++ == 0) {
    hosts_ = 0;
    total_ = done_ = 0;
    has_spoken_ = false;
    began_ = Clock::now();
    next_line_ = began_ + kShortestPause;
  }
  ++hosts_;
  total_ += bytes;
}

void SendProgress::advance(uint64_t bytes) {
  done_ += bytes;
  const TimePoint now = Clock::now();
  if (now < next_line_ || done_ >= total_) return;
  next_line_ = now + std::clamp((now - began_) / 4, kShortestPause, kLongestPause);
  has_spoken_ = true;
  announce_(sformat("sync: {}% of {} {} {}", 100 * done_ / total_, size_text(total_), action_,
                    count_of(hosts_, "host")));
}

void SendProgress::end(uint64_t undone_bytes) {
  total_ -= undone_bytes;
  if (--running_ > 0 || !(has_spoken_ || verbose_)) return;
  announce_(sformat("sync: {} {} {} in {:.1f} s", size_text(done_), action_,
                    count_of(hosts_, "host"), to_seconds(Clock::now() - began_)));
}

}  // namespace hvdrun::sync
