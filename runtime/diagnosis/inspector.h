#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "runtime/ops/report.h"

namespace hvdrun::runtime {

/// Asks the program's language about its threads. The question may have to wait for a lock such as
/// Python's, so a thread of its own asks it, and the answer is picked up later. Thread-safe.
class Inspector {
 public:
  /// For the whole process; null for none.
  static void install(hvdrun_inspector function);

  /// Asks anew, unless the last question is still open. `events` says when.
  void refresh(uint64_t events, std::vector<uint64_t> waiting_threads, bool has_callbacks);

  /// The last answer, if it was asked for at `events`.
  [[nodiscard]] std::optional<Inspection> answer(uint64_t events) const;

  /// Gives an open question a moment, as the interpreter may be about to end.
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
