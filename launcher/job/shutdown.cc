#include "launcher/job/shutdown.h"

#include <csignal>

#include "base/format.h"

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;

// Wrappers such as sudo and timeout can deliver one Ctrl-C twice, within this time.
constexpr Duration kSameKeyPress = 200ms;
constexpr Duration kFirstReminder = 3s;
constexpr Duration kReminderInterval = 30s;

}  // namespace

Shutdown::Order Shutdown::stop(int signal, bool from_outside, TimePoint now) {
  if (state_ == State::kRunning) {
    begun_at_ = now;
    begun_from_outside_ = from_outside;
  } else if (state_ != State::kStopping || !from_outside) {
    return std::nullopt;
  }
  state_ = from_outside ? State::kSaving : State::kStopping;
  const Duration grace = from_outside ? grace_.after_signal : grace_.after_failure;
  kill_at_ = now + grace;
  remind_at_ = now + kFirstReminder;
  return protocol::Stop{signal, to_seconds(grace)};
}

Shutdown::Order Shutdown::signalled(int signal, TimePoint now) {
  if (signal == SIGINT && begun() && now - begun_at_ >= kSameKeyPress) {
    state_ = State::kKilling;
    return protocol::Stop{SIGKILL};
  }
  return stop(signal == SIGHUP ? SIGTERM : signal, true, now);
}

std::optional<TimePoint> Shutdown::next_reminder() const {
  return saving() && remind_at_ < kill_at_ ? std::optional(remind_at_) : std::nullopt;
}

std::string Shutdown::remind(const std::string& ranks, TimePoint now) {
  remind_at_ = now + kReminderInterval;
  return sformat("waiting up to {:.0f} s more{} for {} to exit; Ctrl-C kills at once",
                 to_seconds(kill_at_ - now),
                 grace_.source.empty() ? "" : " (" + grace_.source + ")", ranks);
}

}  // namespace hvdrun::launcher
