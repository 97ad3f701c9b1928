#pragma once

#include <memory>
#include <vector>

#include "base/clock.h"
#include "contract/failure.h"
#include "runtime/control/link.h"

namespace hvdrun::runtime {

/// Owns and polls a rank's links. Rank 0 has a link to every other rank. Any other rank has links
/// to rank 0 and to its neighbours in the agreement tree. One thread calls wait() without a lock;
/// every other method except wake() needs the owner's lock.
class LinkPoller {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_message(int rank, std::string_view bytes) = 0;
    virtual void on_link_ended(int rank, contract::Failure::Kind kind, const std::string& why) = 0;
  };

  /// `links` is indexed by rank, and is null for a rank without a link.
  explicit LinkPoller(std::vector<std::unique_ptr<Link>> links);

  template <typename Message>
  void send(int rank, const Message& message) {
    if (!peers_[rank].live) return;
    peers_[rank].link->send(message);
    watch_backlog(rank);
  }

  [[nodiscard]] bool host_answers(int rank) const { return peers_[rank].link->host_answers(); }

  /// Delivers the messages that have arrived. If all links use shared memory, this makes no system
  /// call unless `woken` is set.
  void poll(Listener& listener, bool woken);

  /// Drains the shared-memory rings. Senders skip the wake-up while we poll, so call this after
  /// polling stops.
  void poll_memory(Listener& listener);

  /// While `polling` is set, arriving messages do not end wait(). Call poll_memory() after clearing
  /// it.
  void set_polling(bool polling);

  /// Call it about once a second. A later poll() ends the links whose hosts have gone silent.
  void check_silence();

  void wait(Duration timeout) const;
  /// Ends the current wait(), or the next.
  void wake() const;

  /// Call in a forked child, whose copies of the sockets would otherwise keep the links open after
  /// the parent has died.
  void close_inherited_sockets() const;

 private:
  struct Peer {
    std::unique_ptr<Link> link;
    bool live = false;
    bool watching_backlog = false;
  };

  void serve(int rank, Listener& listener);
  void watch_backlog(int rank);

  std::vector<Peer> peers_;
  std::vector<int> memory_peers_;
  bool has_tcp_ = false;
  bool muted_ = false;
  Fd sockets_;  // An epoll descriptor for the links' sockets.
  Fd wakeup_;
  Fd sleeper_;  // An epoll descriptor for `sockets_` and `wakeup_`.
};

}  // namespace hvdrun::runtime
