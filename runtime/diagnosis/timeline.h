#pragma once

#include <atomic>
#include <cstdio>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>

#include "base/clock.h"
#include "runtime/ops/executor.h"

namespace hvdrun::runtime {

/// Writes Horovod's timeline: a Chrome trace with one track per name. Thread-safe, and nearly
/// free while it is off.
class Timeline {
 public:
  ~Timeline() { stop(); }

  /// Finishes any current file first. Throws StatusError if `path` cannot be written.
  void start(const std::string& path, bool mark_cycles);
  void stop();
  [[nodiscard]] bool active() const { return active_.load(std::memory_order_relaxed); }

  void submitted(const std::string& name, hvdrun_op_kind kind, int rank, bool first);
  void agreed(const std::string& name);
  /// There is no cycle timer, so each batch counts as a cycle.
  void batch_started(std::span<const Task> tasks, std::string_view route);
  void batch_finished(std::span<const Task> tasks);

 private:
  struct Track {
    int pid;
    int depth = 0;
  };

  Track& track(const std::string& name);
  void begin(Track& track, const std::string& label);
  void end(Track& track, const std::string& more = "");
  void write(const std::string& fields);

  std::mutex mutex_;
  std::atomic<bool> active_{false};
  std::FILE* file_ = nullptr;
  std::string path_;
  bool mark_cycles_ = false;
  TimePoint started_;
  std::unordered_map<std::string, Track> tracks_;
};

}  // namespace hvdrun::runtime
