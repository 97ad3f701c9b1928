#include "launcher/elastic/membership/change_log.h"

#include <utility>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::elastic {

void ChangeLog::note(const std::string& change) {
  if (std::ranges::find(changes_, change) == changes_.end()) changes_.push_back(change);
}

void ChangeLog::tell(const std::string& result) {
  changes_.push_back(result);
  pending_actions_.add(Announce{join(std::exchange(changes_, {}), "; ")});
}

void ChangeLog::training_resumed(size_t ranks, size_t hosts) {
  const auto since = std::exchange(paused_since_, std::nullopt);
  if (!since) return;
  tell(sformat("now {} on {}, after a pause of {:.2f} s", count_of(ranks, "rank"),
               count_of(hosts, "host"), to_seconds(pending_actions_.now - *since)));
}

bool ChangeLog::reminder_due(TimePoint first) {
  if (!pending_actions_.due(last_reminder_ ? *last_reminder_ + std::chrono::minutes(1) : first))
    return false;
  last_reminder_ = pending_actions_.now;
  return true;
}

}  // namespace hvdrun::elastic
