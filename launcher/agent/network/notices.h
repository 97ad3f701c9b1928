#pragma once

#include <list>
#include <optional>

#include "launcher/agent/network/call.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::agent {

/// Delivers notices to Horovod's workers, on loopback only. One that fails is dropped, since the
/// launcher repeats it.
class Notices {
 public:
  explicit Notices(EventLoop& loop) : loop_(loop) {}

  void deliver(const protocol::Notice& notice);

 private:
  EventLoop& loop_;
  std::list<std::optional<Call>> calls_;
};

}  // namespace hvdrun::agent
