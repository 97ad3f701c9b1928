#include "launcher/agent/processes/warning_signals.h"

#include <utility>

namespace hvdrun::agent {
namespace {

// How long to hold a signal back, in case the scheduler sends it to every process anyway.
constexpr auto kBroadcastWait = std::chrono::milliseconds(300);
// For this long, the same signal from another source is taken for the same warning.
constexpr auto kSameWarning = std::chrono::seconds(1);

}  // namespace

void WarningSignals::arrived(int signal, Source source, bool in_batch_job) {
  if (source == Source::kBroadcast && !in_batch_job) return;
  Warning& warning = latest_.try_emplace(signal, loop_).first->second;
  const TimePoint now = Clock::now();
  if (now - warning.first_seen > kSameWarning || warning.sources.contains(source)) {
    deliver_if_due(signal, warning);
    warning.sources.clear();
    warning.first_seen = now;
    warning.due = true;
    warning.timer.after(kBroadcastWait,
                        [this, signal, &warning] { deliver_if_due(signal, warning); });
  }
  warning.sources.insert(source);
  if (source == Source::kBroadcast) warning.due = false;
  if (!in_batch_job) deliver_if_due(signal, warning);
}

void WarningSignals::deliver_if_due(int signal, Warning& warning) {
  if (std::exchange(warning.due, false)) deliver_(signal);
}

}  // namespace hvdrun::agent
