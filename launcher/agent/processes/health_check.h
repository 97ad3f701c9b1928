#pragma once

#include "launcher/agent/processes/forked_call.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::agent {

/// Runs the user's --health-check command under /bin/sh. Whatever the command has started is
/// killed once the shell has exited or its time is up, and before `done` is called.
class HealthCheck {
 public:
  HealthCheck(EventLoop& loop, const protocol::CheckHealth& request,
              const protocol::Environment& environment, const std::string& directory,
              std::function<void(const protocol::HealthChecked&)> done);

 private:
  ForkedCall call_;
};

}  // namespace hvdrun::agent
