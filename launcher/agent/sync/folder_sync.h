#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/event_loop.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::agent {

/// Gives ranks the path of their copy.
inline constexpr char kCopyVariable[] = "HVDRUN_SYNC_COPY";

/// The agent's side of --sync. Files are handled on a thread, so that a slow or hung file system
/// cannot silence the agent. Use it from the loop's thread.
class FolderSync {
 public:
  /// Where the job runs on this host.
  struct Place {
    std::string directory;
    std::string copy;  ///< Empty if the host shares the launcher's folder.
    protocol::Environment variables;
  };

  /// `variables` are those that ranks would get without --sync. A failure is thrown as Error from
  /// the loop.
  FolderSync(EventLoop& loop, std::function<void(const protocol::ToLauncher&)> send,
             protocol::Environment variables, std::function<void(Place)> placed);
  ~FolderSync();

  void receive(const protocol::SyncFrame& frame);

  /// Once no rank is left: reports what ranks wrote into the copy, sends back what the launcher
  /// asks for, and then calls `done`.
  void wrap_up(EventLoop::Callback done);
  /// Drops the work in hand, and calls the `done` of a wrap_up() that is under way.
  void cancel();
  [[nodiscard]] bool is_wrapping_up() const { return done_ != nullptr; }

 private:
  struct State;

  /// The thread keeps it alive, since one that hangs in a file system cannot be waited for.
  std::shared_ptr<State> state_;
  bool has_copy_ = false;
  EventLoop::Callback done_;
};

}  // namespace hvdrun::agent
