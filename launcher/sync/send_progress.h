#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/clock.h"

namespace hvdrun::sync {

using Announce = std::function<void(const std::string&)>;

/// Says how far transfers in one direction have got, once they take long.
class SendProgress {
 public:
  /// `action` is such as "sent to", and is followed by the number of hosts.
  SendProgress(std::string action, Announce announce, bool verbose)
      : action_(std::move(action)), announce_(std::move(announce)), verbose_(verbose) {}

  void begin(uint64_t bytes);
  void advance(uint64_t bytes);
  /// One transfer is over, with so many of its bytes left undone.
  void end(uint64_t undone_bytes);

 private:
  std::string action_;
  Announce announce_;
  bool verbose_;

  // These count from the last time that no transfer was running.
  int running_ = 0;
  int hosts_ = 0;
  uint64_t total_ = 0;
  uint64_t done_ = 0;
  bool has_spoken_ = false;
  TimePoint began_;
  TimePoint next_line_;
};

}  // namespace hvdrun::sync
