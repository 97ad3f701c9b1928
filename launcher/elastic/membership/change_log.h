#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/elastic/membership/actions.h"

namespace hvdrun::elastic {

/// Collects the changes during a pause in training, so that the user gets them in one line.
class ChangeLog {
 public:
  explicit ChangeLog(PendingActions& pending_actions) : pending_actions_(pending_actions) {}

  void note(const std::string& change);
  [[nodiscard]] bool empty() const { return changes_.empty(); }
  void clear() { changes_.clear(); }
  /// Announces the changes so far, followed by `result`.
  void tell(const std::string& result);

  void training_paused() { paused_since_ = paused_since_.value_or(pending_actions_.now); }
  void training_resumed(size_t ranks, size_t hosts);

  /// Whether to remind the user of what the job waits for: at `first`, and then once a minute.
  bool reminder_due(TimePoint first);
  void wait_over() { last_reminder_.reset(); }

 private:
  PendingActions& pending_actions_;
  std::vector<std::string> changes_;
  std::optional<TimePoint> paused_since_;
  std::optional<TimePoint> last_reminder_;
};

}  // namespace hvdrun::elastic
