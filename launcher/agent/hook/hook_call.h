#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "base/fd.h"
#include "launcher/protocol/snapshot.h"

namespace hvdrun::agent {

/// The first part of a hook's answer.
struct HookStacks {
  bool has_framework = false;  ///< The process has imported PyTorch, TensorFlow, JAX or hvdrun.
  bool distributed = false;    ///< The process has called init_process_group.
  std::vector<protocol::ThreadStack> threads;
  HVDRUN_WIRE_FIELDS(has_framework, distributed, threads)
};

/// One request to the hook in one process. The agent connects and sends 'Q' for a quick answer or
/// 'T' for a thorough one. The hook replies with two encoded, length-prefixed parts: HookStacks,
/// then a list of GroupProgress. The hook needs the GIL to reply.
class HookCall {
 public:
  /// Returns null if no hook listens in that process. `changed` is called from the loop when a part
  /// has arrived or the call has ended, and may destroy the call.
  static std::unique_ptr<HookCall> start(EventLoop& loop, const std::string& socket_folder,
                                         pid_t pid, bool thorough, EventLoop::Callback changed);

  [[nodiscard]] const std::optional<HookStacks>& stacks() const { return stacks_; }
  [[nodiscard]] const std::vector<protocol::GroupProgress>& groups() const { return groups_; }
  /// Nothing more will arrive.
  [[nodiscard]] bool ended() const { return !watcher_; }

 private:
  void receive();
  void take_parts();

  Fd socket_;
  std::optional<FdWatcher> watcher_;
  EventLoop::Callback changed_;
  std::string received_;
  std::optional<HookStacks> stacks_;
  std::vector<protocol::GroupProgress> groups_;
};

}  // namespace hvdrun::agent
