#pragma once

#include <list>
#include <memory>

#include "base/event_loop.h"
#include "base/fd.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::agent {

/// Delivers notices to Horovod's workers, on loopback only. One that fails is dropped, since the
/// launcher repeats it.
class Notices {
 public:
  explicit Notices(EventLoop& loop) : loop_(loop) {}

  void deliver(const protocol::Notice& notice);

 private:
  struct Call {
    Fd socket;
    std::unique_ptr<FdWatcher> watcher;
  };

  EventLoop& loop_;
  std::list<Call> calls_;
};

}  // namespace hvdrun::agent
