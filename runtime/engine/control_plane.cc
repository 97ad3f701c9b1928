#include "runtime/engine/control_plane.h"

#include "base/log.h"

namespace hvdrun::runtime {

ControlPlane::ControlPlane(int rank, const Roster& roster, std::vector<std::unique_ptr<Link>> links,
                           const std::optional<TreeShape>& tree, Timeline& timeline,
                           std::function<void(ToRank)> deliver)
    : rank_(rank),
      roster_(roster),
      timeline_(timeline),
      deliver_(std::move(deliver)),
      links_(std::move(links)) {
  if (rank == 0)
    coordinator_.emplace(roster, static_cast<CoordinatorOutput&>(*this), tree.has_value());
  if (tree) node_.emplace(*tree, rank, static_cast<TreeOutput&>(*this));
}

void ControlPlane::configure(const Settings& settings) {
  if (coordinator_) coordinator_->configure(settings);
}

void ControlPlane::send(ToCoordinator message) {
  if (!node_) return to_coordinator(std::move(message));
  node_->send(std::move(message), Clock::now());
}

void ControlPlane::receive(ToRank message) {
  if (!node_) return deliver_(std::move(message));
  node_->receive(std::move(message), Clock::now());
}

void ControlPlane::to_coordinator(ToCoordinator message) {
  if (!coordinator_) return links_.send(0, message);
  coordinator_->receive(0, std::move(message), Clock::now() - paused_);
  deliver_own();
}

void ControlPlane::to_children(const Members& children, const ToRank& batch) {
  const std::string bytes = wire::encode(batch);
  for (const int child : children) links_.send(child, Link::Encoded{bytes});
}

void ControlPlane::tick(TimePoint now, bool paused) {
  links_.check_silence();
  if (node_) node_->tick(now);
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
  // The coordinator and this rank's parent have lower ranks, and its children have higher ranks.
  if (rank < rank_) return receive(wire::decode<ToRank>(bytes));
  auto message = wire::decode<ToCoordinator>(bytes);
  if (auto* vote = std::get_if<Vote>(&message); vote != nullptr && node_)
    return node_->receive_vote(rank, std::move(*vote));
  if (!coordinator_) throw wire::Malformed();
  coordinator_->receive(rank, std::move(message), Clock::now() - paused_);
  deliver_own();
}

void ControlPlane::on_link_ended(int rank, Failure::Kind kind, const std::string& why) {
  // Only the coordinator decides whether the job has lost a neighbour in the tree.
  if (node_ && rank != 0 && rank_ != 0) return node_->lose_neighbour(Clock::now());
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
    receive(std::move(own_messages_.front()));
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
