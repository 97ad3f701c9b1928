#pragma once

#include <map>
#include <memory>
#include <optional>

#include "launcher/agent/processes/process_table.h"
#include "launcher/agent/processes/scratch.h"

namespace hvdrun::agent {

/// Relays frames between the launcher and the debuggers in this host's ranks. The debuggers connect
/// to a Unix socket in the hook's folder, which only the job's user can enter.
class DebugRelay {
 public:
  DebugRelay(EventLoop& loop, const Scratch& scratch, ProcessTable& processes, Send send);
  ~DebugRelay();

  /// Call after the hook is installed. If the socket cannot be opened, ranks get Python's own pdb.
  void listen();

  void handle(const protocol::ToDebugger& message);
  void handle(const protocol::Debugging& message) const;

 private:
  struct Session;

  void accept();
  [[nodiscard]] int rank_of(pid_t pid) const;

  EventLoop& loop_;
  const Scratch& scratch_;
  ProcessTable& processes_;
  Send send_;
  Fd listener_;
  std::optional<FdWatcher> watcher_;
  std::map<uint32_t, std::unique_ptr<Session>> sessions_;
  uint32_t last_session_ = 0;
};

}  // namespace hvdrun::agent
