#include "runtime/bootstrap/round.h"

#include "base/thread.h"
#include "runtime/control/watched_wait.h"

namespace hvdrun::runtime {

using contract::kElasticScope;
using contract::RoundState;

std::shared_ptr<Round> Round::join(const rendezvous::Client& launcher, int worker, int last_round,
                                   const Interrupted& interrupted) {
  // The launcher watches this wait, since only it knows whom the round is waiting for.
  WatchedWait wait({}, 0, "init");
  wait.blame({}, "the next round");
  auto place = wire::decode<contract::Assignment>(
      launcher.wait(kElasticScope, key_of(contract::PlaceRoute{worker, last_round}), interrupted));
  if (place.round == 0) return nullptr;
  auto round = std::make_shared<Round>(launcher, worker, std::move(place));
  start_thread("hvdrun-round", [round] { round->follow_news(); }).detach();
  return round;
}

void Round::follow_news() {
  contract::RoundNews news;
  while (news.state != RoundState::kOver) {
    state_ = news.state;
    try {
      const std::string key = key_of(contract::NewsRoute{place_.round, news.state});
      news = wire::decode<contract::RoundNews>(launcher_.wait(kElasticScope, key, nullptr));
    } catch (const Error& error) {
      news = {RoundState::kOver, error.what()};
    }
  }
  const std::lock_guard lock(mutex_);
  state_ = RoundState::kOver;
  if (news.ranks_go_on) return;
  reason_ = news.reason;
  if (when_over_) std::exchange(when_over_, nullptr)(news.reason);
}

void Round::when_over(std::function<void(const std::string&)> callback) {
  const std::lock_guard lock(mutex_);
  if (reason_) return callback(*reason_);
  when_over_ = std::move(callback);
}

void Round::report(const contract::Progress& progress) const {
  launcher_.put(kElasticScope, key_of(contract::ProgressRoute{worker_}), wire::encode(progress));
}

bool Round::finish(const Interrupted& interrupted) {
  const WatchedWait wait({}, place_.rank, "the end of the training function");
  finished_ = launcher_.wait(kElasticScope, key_of(contract::FinishRoute{worker_}), interrupted) ==
              contract::kAllFinished;
  return finished_;
}

}  // namespace hvdrun::runtime
