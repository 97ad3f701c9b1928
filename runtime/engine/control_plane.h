#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "runtime/agreement/tree_node.h"
#include "runtime/control/link_poller.h"
#include "runtime/diagnosis/timeline.h"
#include "runtime/engine/coordinator.h"

namespace hvdrun::runtime {

/// A rank's connection to the coordinator. On rank 0 it also runs the coordinator, and queues the
/// coordinator's messages to rank 0 until the coordinator's call has returned. The rest of the
/// runtime therefore works the same way on every rank. In a large job, all messages pass through
/// the rank's TreeNode.
///
/// One thread calls wait() without a lock. Every other method except wake() needs the owner's lock.
class ControlPlane : private LinkPoller::Listener, private CoordinatorOutput, private TreeOutput {
 public:
  /// `deliver` receives the coordinator's messages, and an Abort if the coordinator is lost. It is
  /// called from send(), tick(), poll() and poll_memory(), never recursively, and it may call
  /// send().
  ControlPlane(int rank, const Roster& roster, std::vector<std::unique_ptr<Link>> links,
               const std::optional<TreeShape>& tree, Timeline& timeline,
               std::function<void(ToRank)> deliver);

  void configure(const Settings& settings);
  void send(ToCoordinator message);
  /// Call at each heartbeat. While `paused`, the coordinator's clock does not advance.
  void tick(TimePoint now, bool paused);
  /// Sends the coordinator's held messages that are due, and returns the time for the next call. If
  /// that time later moves earlier, wait() returns.
  TimePoint release_due(TimePoint now);
  [[nodiscard]] bool coordinator_host_answers() { return host_answers(0); }
  [[nodiscard]] bool coordinates_a_round() const {
    return coordinator_ && coordinator_->has_round();
  }

  // As in LinkPoller.
  void poll(bool woken) { links_.poll(*this, woken); }
  void poll_memory() { links_.poll_memory(*this); }
  void set_polling(bool polling) { links_.set_polling(polling); }
  void wait(Duration timeout) const { links_.wait(timeout); }
  void wake() const { links_.wake(); }
  void close_inherited_sockets() const { links_.close_inherited_sockets(); }

 private:
  void on_message(int rank, std::string_view bytes) override;
  void on_link_ended(int rank, Failure::Kind kind, const std::string& why) override;
  void send(int rank, const ToRank& message) override;
  void warn(const std::string& text) override;
  bool host_answers(int rank) override;
  void on_submitted(const Submit& submit, int rank, bool first) override;
  void on_agreed(const std::string& name) override;
  [[nodiscard]] bool watches_submissions() const override { return timeline_.active(); }
  void to_coordinator(ToCoordinator message) override;
  void to_parent(int parent, const ToCoordinator& vote) override { links_.send(parent, vote); }
  void to_children(const Members& children, const ToRank& batch) override;
  void to_session(ToRank message) override { deliver_(std::move(message)); }
  void receive(ToRank message);
  void deliver_own();

  const int rank_;
  const Roster& roster_;
  Timeline& timeline_;
  const std::function<void(ToRank)> deliver_;
  LinkPoller links_;
  std::optional<Coordinator> coordinator_;
  std::optional<TreeNode> node_;
  std::deque<ToRank> own_messages_;
  TimePoint next_release_ = TimePoint::max();
  TimePoint last_tick_ = Clock::now();
  Duration paused_{};  ///< How far the coordinator's time is behind the clock.
  bool delivering_ = false;
};

}  // namespace hvdrun::runtime
