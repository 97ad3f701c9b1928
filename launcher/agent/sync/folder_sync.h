#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/event_loop.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::agent {

/// The variable that tells ranks the path of this host's copy of the launcher's folder.
inline constexpr char kCopyVariable[] = "HVDRUN_SYNC_COPY";

/// The agent's side of --sync. File I/O runs on a separate thread, so that a slow or hung file
/// system cannot block the agent's loop. Use it from the loop's thread.
class FolderSync {
 public:
  /// Where the job runs on this host.
  struct JobDirectory {
    std::string directory;
    std::string copy;  ///< Empty if the host shares the launcher's folder.
    protocol::Environment variables;
  };

  /// `variables` are those that ranks would get without --sync. A failure is thrown as Error from
  /// the loop.
  FolderSync(EventLoop& loop, std::function<void(const protocol::ToLauncher&)> send,
             protocol::Environment variables, std::function<void(JobDirectory)> placed);
  ~FolderSync();

  void receive(const protocol::SyncFrame& frame);

  /// Call when no rank is left. Reports what ranks wrote into the copy, sends back what the
  /// launcher asks for, and then calls `done`.
  void wrap_up(EventLoop::Callback done);
  /// Abandons the current work. If a wrap_up() is in progress, calls its `done`.
  void cancel();
  [[nodiscard]] bool is_wrapping_up() const { return done_ != nullptr; }

 private:
  struct State;

  /// Shared with the detached thread, which cannot be joined if it hangs in a file system.
  std::shared_ptr<State> state_;
  bool has_copy_ = false;
  EventLoop::Callback done_;
};

}  // namespace hvdrun::agent
