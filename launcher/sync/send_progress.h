#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/clock.h"

namespace hvdrun::sync {

using Announce = std::function<void(const std::string&)>;

/// Announces the combined progress of transfers in one direction, once they have run for a while.
class SendProgress {
 public:
  /// `action` is a phrase such as "sent to", which the number of hosts follows in each message.
  SendProgress(std::string action, Announce announce, bool verbose)
      : action_(std::move(action)), announce_(std::move(announce)), verbose_(verbose) {}

  void begin(uint64_t bytes);
  void advance(uint64_t bytes);
  /// Ends one transfer. `undone_bytes` is how many of its bytes were not transferred.
  void end(uint64_t undone_bytes);

 private:
  std::string action_;
  Announce announce_;
  bool verbose_;

  // The totals below start again when a transfer begins while no other is running.
  int running_ = 0;
  int hosts_ = 0;
  uint64_t total_ = 0;
  uint64_t done_ = 0;
  bool has_spoken_ = false;
  TimePoint began_;
  TimePoint next_line_;
};

}  // namespace hvdrun::sync
