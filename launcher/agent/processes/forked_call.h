#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/event_loop.h"
#include "base/fd.h"

namespace hvdrun::agent {

/// Runs a function in a child process, so that the function may block without blocking the agent's
/// loop. The ProcessTable reaps the child. Destroying the ForkedCall discards the result, and
/// leaves the child running.
class ForkedCall {
 public:
  /// `done` gets what `work` returned, or an empty string if the child died first.
  ForkedCall(EventLoop& loop, const std::function<std::string()>& work,
             std::function<void(const std::string&)> done);

 private:
  void read_answer();

  std::function<void(const std::string&)> done_;
  Fd pipe_;
  std::unique_ptr<FdWatcher> watcher_;
  std::string answer_;
};

}  // namespace hvdrun::agent
