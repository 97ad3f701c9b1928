#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "contract/elastic.h"
#include "rendezvous_server/client.h"

namespace hvdrun::runtime {

/// This worker's view of one round of an elastic job. A background thread follows the launcher's
/// updates until the round is over. Thread-safe; failures throw Error.
class Round {
 public:
  using Interrupted = std::function<bool()>;

  /// Waits until the launcher assigns this worker a rank in a round after `last_round`. Returns
  /// null if the worker is dismissed.
  static std::shared_ptr<Round> join(const rendezvous::Client& launcher, int worker, int last_round,
                                     const Interrupted& interrupted);

  Round(rendezvous::Client launcher, int worker, contract::Assignment place)
      : launcher_(std::move(launcher)), worker_(worker), place_(std::move(place)) {}

  [[nodiscard]] const contract::Assignment& place() const { return place_; }
  [[nodiscard]] contract::RoundState state() const { return state_; }

  /// Calls `callback` once, on any thread, with the reason why the round ended. The call is
  /// immediate if the round is already over. There is no call if the round ended only because a
  /// worker finished early.
  void when_over(std::function<void(const std::string&)> callback);

  void report(const contract::Progress& progress) const;
  /// Waits until all ranks have called finish(). Returns false if the round ends first.
  [[nodiscard]] bool finish(const Interrupted& interrupted);
  [[nodiscard]] bool has_finished() const { return finished_; }

 private:
  void follow_news();

  const rendezvous::Client launcher_;
  const int worker_;
  const contract::Assignment place_;
  std::atomic<contract::RoundState> state_ = contract::RoundState::kRunning;
  std::atomic<bool> finished_ = false;
  std::mutex mutex_;
  std::optional<std::string> reason_;
  std::function<void(const std::string&)> when_over_;
};

}  // namespace hvdrun::runtime
