#pragma once

#include "launcher/agent/processes/forked_call.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::agent {

/// Runs the user's --health-check command under /bin/sh. When the shell exits or times out, every
/// process that the command started is killed, and then `done` is called.
class HealthCheck {
 public:
  HealthCheck(EventLoop& loop, const protocol::CheckHealth& request,
              const protocol::Environment& environment, const std::string& directory,
              std::function<void(const protocol::HealthChecked&)> done);

 private:
  ForkedCall call_;
};

}  // namespace hvdrun::agent
