#pragma once

#include <functional>
#include <memory>

#include "base/event_loop.h"
#include "base/fd.h"
#include "launcher/agent/probe/host_environment.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::agent {

/// Runs inspect_host() in a child process, so that a hung file system cannot silence the agent.
/// The ProcessTable reaps the child. A failure is thrown as Error from the loop.
class Probe {
 public:
  Probe(EventLoop& loop, const protocol::Setup& setup, const HostEnvironment& host,
        std::function<void(protocol::HostReport)> done);

 private:
  void read_answer();

  std::function<void(protocol::HostReport)> done_;
  Fd pipe_;
  std::unique_ptr<FdWatcher> watcher_;
  std::string answer_;
};

}  // namespace hvdrun::agent
