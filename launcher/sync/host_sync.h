#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>

#include "launcher/sync/job_code.h"

namespace hvdrun::launcher {

/// The launcher's side of --sync for one agent, for as long as the agent is connected.
class HostSync {
 public:
  using Send = std::function<void(const protocol::SyncFrame&)>;

  /// Sends the Offer. `is_local` is true for an agent that is the launcher's own child.
  HostSync(JobCode& code, const std::string& host, bool is_local, Send send);
  ~HostSync();
  HostSync(const HostSync&) = delete;
  HostSync& operator=(const HostSync&) = delete;

  /// Throws wire::Malformed for a message that arrives out of order.
  void receive(const protocol::SyncFrame& frame);
  /// Call when a process of the job is started on the host. `host` is the host's current name.
  void note_spawn(const std::string& host);

 private:
  enum class Stage { kPlacing, kPlaced, kUsed, kFetching, kDone };

  void handle(const sync::NeedManifest& message);
  void handle(sync::Wanted& message);
  void handle(const sync::Taken& message);
  void handle(const sync::Working&) {}
  void handle(sync::Placed& message);
  void handle(const sync::Written& message);
  void handle(const sync::Piece& message);
  void handle(const sync::Returned& message);

  void require(Stage stage) const;
  void send(const sync::ToHost& message) { send_({wire::encode(message)}); }
  void send_blocks();
  void remove_marker();

  JobCode& code_;
  Send send_;
  Stage stage_ = Stage::kPlacing;
  std::string marker_;
  sync::Placed placed_;

  std::deque<sync::Spool::Range> unsent_;
  std::deque<uint64_t> untaken_;           ///< The size of each unacknowledged Block.
  std::optional<uint64_t> bytes_to_come_;  ///< Set while a transfer runs.
};

}  // namespace hvdrun::launcher
