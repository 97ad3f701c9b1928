#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "runtime/ops/report.h"

namespace hvdrun::runtime {

/// Calls the language binding's hvdrun_inspector, which describes the program's threads. The call
/// may have to wait for a lock such as Python's GIL, so it runs on a separate thread and its result
/// is collected later. Thread-safe.
class Inspector {
 public:
  /// Sets the inspector for the whole process. Null removes the inspector.
  static void install(hvdrun_inspector function);

  /// Starts an inspection, unless the previous one is still running. `events` is the current
  /// RequestTable::events(), which identifies the state being inspected.
  void refresh(uint64_t events, std::vector<uint64_t> waiting_threads, bool has_callbacks);

  /// The last inspection's result, if that inspection was started with the same `events`.
  [[nodiscard]] std::optional<Inspection> answer(uint64_t events) const;

  /// Waits up to a second for a running inspection, because the interpreter may be about to exit.
  void settle() const;

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable answered;
    bool asking = false;
    uint64_t events = 0;
    std::optional<Inspection> answer;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace hvdrun::runtime
