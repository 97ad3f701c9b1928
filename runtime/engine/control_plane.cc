#include "runtime/engine/control_plane.h"

#include "base/log.h"

namespace hvdrun::runtime {

ControlPlane::ControlPlane(int rank, const Roster& roster, std::vector<std::unique_ptr<Link>> links,
                           Timeline& timeline, std::function<void(ToRank)> deliver)
    : rank_(rank),
      roster_(roster),
      timeline_(timeline),
      deliver_(std::move(deliver)),
      links_(std::move(links)) {
  if (rank == 0) coordinator_.emplace(roster, static_cast<CoordinatorOutput&>(*this));
}

void ControlPlane::configure(const Settings& settings) {
  if (coordinator_) coordinator_->configure(settings);
}

void ControlPlane::send(ToCoordinator message) {
  if (!coordinator_) return links_.send(0, message);
  coordinator_->receive(0, std::move(message), Clock::now() - paused_);
  deliver_own();
}

void ControlPlane::tick(TimePoint now, bool paused) {
  links_.check_silence();
  const Duration elapsed = now - std::exchange(last_tick_, now);
  if (paused) paused_ += elapsed;
  if (!coordinator_ || paused) return;
  coordinator_->tick(now - paused_);
  deliver_own();
}

TimePoint ControlPlane::release_due(TimePoint now) {
  if (!coordinator_) return TimePoint::max();
  coordinator_->release_due(now - paused_);
  next_release_ = coordinator_->deadline();
  deliver_own();
  return next_release_ == TimePoint::max() ? next_release_ : next_release_ + paused_;
}

void ControlPlane::on_message(int rank, std::string_view bytes) {
  if (!coordinator_) return deliver_(wire::decode<ToRank>(bytes));
  coordinator_->receive(rank, wire::decode<ToCoordinator>(bytes), Clock::now() - paused_);
  deliver_own();
}

void ControlPlane::on_link_ended(int rank, Failure::Kind kind, const std::string& why) {
  const Failure cause{.kind = kind,
                      .culprits = {rank},
                      .witness = rank_,
                      .text = sformat("lost {}: {}", roster_.describe({rank}), why)};
  if (!coordinator_) return deliver_(Abort{cause});
  coordinator_->lose(rank, cause);
  deliver_own();
}

void ControlPlane::send(int rank, const ToRank& message) {
  if (rank == 0) {
    own_messages_.push_back(message);
  } else {
    links_.send(rank, message);
  }
}

void ControlPlane::deliver_own() {
  if (const TimePoint due = coordinator_->deadline(); due < next_release_) {
    next_release_ = due;
    links_.wake();
  }
  if (std::exchange(delivering_, true)) return;
  for (; !own_messages_.empty(); own_messages_.pop_front()) {
    deliver_(std::move(own_messages_.front()));
  }
  delivering_ = false;
}

void ControlPlane::warn(const std::string& text) { log_line(LogLevel::kWarning, text); }

bool ControlPlane::host_answers(int rank) { return rank == rank_ || links_.host_answers(rank); }

void ControlPlane::on_submitted(const Submit& submit, int rank, bool first) {
  if (timeline_.active()) timeline_.submitted(submit.name, submit.signature.kind, rank, first);
}

void ControlPlane::on_agreed(const std::string& name) {
  if (timeline_.active()) timeline_.agreed(name);
}

}  // namespace hvdrun::runtime
