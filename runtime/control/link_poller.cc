#include "runtime/control/link_poller.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

namespace hvdrun::runtime {
namespace {

void control(const Fd& epoll, int action, int fd, uint32_t events, int tag = 0) {
  epoll_event event{.events = events, .data = {.fd = tag}};
  if (::epoll_ctl(epoll.get(), action, fd, &event) != 0) throw_errno("cannot watch a connection");
}

}  // namespace

LinkPoller::LinkPoller(std::vector<std::unique_ptr<Link>> links)
    : peers_(links.size()),
      sockets_(::epoll_create1(EPOLL_CLOEXEC)),
      wakeup_(::eventfd(0, EFD_CLOEXEC)),
      sleeper_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!sockets_ || !wakeup_ || !sleeper_) throw_errno("cannot create an epoll descriptor");
  control(sleeper_, EPOLL_CTL_ADD, sockets_.get(), EPOLLIN);
  control(sleeper_, EPOLL_CTL_ADD, wakeup_.get(), EPOLLIN | EPOLLET);
  for (int rank = 0; rank < static_cast<int>(links.size()); ++rank) {
    if (!links[rank]) continue;
    control(sockets_, EPOLL_CTL_ADD, links[rank]->socket(), EPOLLIN, rank);
    if (links[rank]->is_memory()) {
      memory_peers_.push_back(rank);
    } else {
      has_tcp_ = true;
    }
    peers_[rank] = {std::move(links[rank]), true};
  }
}

void LinkPoller::poll(Listener& listener, bool woken) {
  if (woken || has_tcp_) {
    epoll_event events[64];
    const int count = ::epoll_wait(sockets_.get(), events, std::size(events), 0);
    for (int i = 0; i < count; ++i) {
      const int rank = events[i].data.fd;
      peers_[rank].link->on_socket_ready();
      serve(rank, listener);
    }
  }
  poll_memory(listener);
}

void LinkPoller::poll_memory(Listener& listener) {
  for (const int rank : memory_peers_) serve(rank, listener);
}

void LinkPoller::serve(int rank, Listener& listener) {
  Peer& peer = peers_[rank];
  if (!peer.live) return;
  using enum contract::Failure::Kind;
  contract::Failure::Kind kind = kError;
  std::string ended;
  try {
    peer.link->flush();
    while (const auto bytes = peer.link->receive()) listener.on_message(rank, *bytes);
    watch_backlog(rank);
    ended = peer.link->ended();
    kind = peer.link->timed_out() ? kUnreachable : kExiting;
  } catch (const std::exception& error) {
    ended = std::string("its message could not be handled: ") + error.what();
  }
  if (ended.empty()) return;
  peer.live = false;
  control(sockets_, EPOLL_CTL_DEL, peer.link->socket(), 0);
  listener.on_link_ended(rank, kind, ended);
}

void LinkPoller::watch_backlog(int rank) {
  Peer& peer = peers_[rank];
  if (peer.link->has_backlog() == peer.watching_backlog || peer.link->is_memory()) return;
  peer.watching_backlog = !peer.watching_backlog;
  control(sockets_, EPOLL_CTL_MOD, peer.link->socket(),
          peer.watching_backlog ? EPOLLIN | EPOLLOUT : EPOLLIN, rank);
}

void LinkPoller::set_polling(bool polling) {
  for (const int rank : memory_peers_) peers_[rank].link->want_wakeups(!polling);
  if (has_tcp_ && std::exchange(muted_, polling) != polling) {
    control(sleeper_, EPOLL_CTL_MOD, sockets_.get(), polling ? 0U : EPOLLIN);
  }
}

void LinkPoller::check_silence() {
  for (const Peer& peer : peers_) {
    if (peer.live) peer.link->check_silence();
  }
}

void LinkPoller::wait(Duration timeout) const {
  const auto rounded = std::chrono::ceil<std::chrono::milliseconds>(std::max(timeout, Duration()));
  epoll_event event{};
  ::epoll_wait(sleeper_.get(), &event, 1, static_cast<int>(rounded.count()));
}

void LinkPoller::wake() const { ::eventfd_write(wakeup_.get(), 1); }

void LinkPoller::close_inherited_sockets() const {
  for (const Peer& peer : peers_) {
    if (peer.link) ::close(peer.link->socket());
  }
}

}  // namespace hvdrun::runtime
