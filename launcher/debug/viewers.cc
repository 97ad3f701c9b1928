#include "launcher/debug/viewers.h"

#include <algorithm>

#include "launcher/debug/debug_socket.h"

namespace hvdrun::debug {

Viewers::Viewers(EventLoop& loop, Callbacks callbacks)
    : loop_(loop), callbacks_(std::move(callbacks)), listener_(listen_for_viewers()) {
  if (!listener_) return;
  watcher_.emplace(loop, listener_.get());
  watcher_->on_readable([this] {
    if (Fd socket = accept_viewer(listener_)) add(std::move(socket));
  });
}

Fd Viewers::connect() {
  auto [ours, theirs] = make_socket_pair();
  add(std::move(ours));
  return std::move(theirs);
}

void Viewers::add(Fd socket) {
  const auto viewer = viewers_.emplace(viewers_.end());
  viewer->socket = std::move(socket);
  const auto frame = [this, viewer](std::string_view bytes) {
    receive(viewer, wire::decode<FromViewer>(bytes));
  };
  const auto ended = [this, viewer](protocol::Channel::End) {
    viewer->available = false;
    choose();
    viewers_.erase(viewer);
  };
  viewer->channel.emplace(loop_, viewer->socket.get(), viewer->socket.get(),
                          protocol::Channel::Callbacks{frame, ended});
  viewer->channel->expect_heartbeats(kViewerSilence);
}

void Viewers::receive(Position viewer, const FromViewer& message) {
  if (const auto* state = std::get_if<Available>(&message)) {
    viewer->available = state->available;
    viewers_.splice(viewers_.begin(), viewers_, viewer);
    return choose();
  }
  if (&*viewer != current_) return;
  const auto* typed = std::get_if<Typed>(&message);
  typed ? callbacks_.typed(*typed) : callbacks_.interrupted();
}

void Viewers::choose() {
  const auto first = std::ranges::find(viewers_, true, &Viewer::available);
  Viewer* const chosen = first == viewers_.end() ? nullptr : &*first;
  if (chosen == current_) return;
  send(Release{});
  current_ = chosen;
  callbacks_.changed();
}

void Viewers::send(const ToViewer& message) {
  if (current_) current_->channel->send(wire::encode(message));
}

void Viewers::send_to_others(const Text& text) {
  for (Viewer& viewer : viewers_) {
    if (viewer.available && &viewer != current_) viewer.channel->send(wire::encode(ToViewer(text)));
  }
}

}  // namespace hvdrun::debug
