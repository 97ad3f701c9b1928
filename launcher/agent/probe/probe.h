#pragma once

#include <functional>

#include "base/event_loop.h"
#include "launcher/agent/probe/host_environment.h"
#include "launcher/agent/processes/forked_call.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::agent {

/// Runs inspect_host() in a child process, so that a hung file system cannot block the agent's
/// loop. A failure is thrown as Error from the loop.
class Probe {
 public:
  Probe(EventLoop& loop, const protocol::Setup& setup, const HostEnvironment& host,
        std::function<void(protocol::HostReport)> done);

 private:
  ForkedCall call_;
};

}  // namespace hvdrun::agent
