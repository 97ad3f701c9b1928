#pragma once

#include <functional>
#include <list>
#include <optional>

#include "base/fd.h"
#include "launcher/debug/messages.h"
#include "launcher/protocol/channel.h"

namespace hvdrun::debug {

/// The terminals that could show a debugger prompt. The viewer that became available last is the
/// current one, so that `hvdrun attach` takes over from a terminal that the user has left.
class Viewers {
 public:
  struct Callbacks {
    /// The current viewer has changed, possibly to none. The previous viewer has been sent Release.
    std::function<void()> changed;
    std::function<void(const Typed&)> typed;
    std::function<void()> interrupted;
  };

  Viewers(EventLoop& loop, Callbacks callbacks);

  /// A connection for a viewer in this process.
  Fd connect();

  [[nodiscard]] bool any() const { return current_ != nullptr; }
  /// Sends to the current viewer, if there is one.
  void send(const ToViewer& message);
  void send_to_others(const Text& text);

 private:
  struct Viewer {
    Fd socket;
    std::optional<protocol::Channel> channel;
    bool available = false;
  };
  using Position = std::list<Viewer>::iterator;

  void add(Fd socket);
  void receive(Position viewer, const FromViewer& message);
  void choose();

  EventLoop& loop_;
  Callbacks callbacks_;
  Fd listener_;
  std::optional<FdWatcher> watcher_;
  std::list<Viewer> viewers_;  ///< The last to become available is first.
  Viewer* current_ = nullptr;
};

}  // namespace hvdrun::debug
