#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/event_loop.h"
#include "launcher/protocol/snapshot.h"

namespace hvdrun::agent {

/// What a hook publishes beside its socket, as the target of a link.
struct SignalOffer {
  int signal = 0;
  pid_t hook_thread = 0;
  int descriptor = -1;       ///< Of the file that faulthandler writes to.
  uint64_t main_thread = 0;  ///< Python's id of it.
};

std::optional<SignalOffer> read_signal_offer(const std::string& socket_folder, pid_t pid);

/// Gets the stacks of a hooked process in which a thread keeps the GIL, from Python's faulthandler.
///
/// faulthandler walks the frames without a lock, which is only safe while no Python code runs. So
/// the signal is sent only after the hook's thread has been seen asking for the GIL in vain.
class SignalDump {
 public:
  /// Returns null unless the process's hook offers this. `ended` is called once from the loop, and
  /// may destroy the object.
  static std::unique_ptr<SignalDump> start(EventLoop& loop, const std::string& socket_folder,
                                           pid_t pid, EventLoop::Callback ended);
  explicit SignalDump(EventLoop& loop) : timer_(loop) {}

  [[nodiscard]] bool ended() const { return !ended_; }
  /// The main thread first. Empty until it has ended, and if it failed.
  [[nodiscard]] const std::vector<protocol::ThreadStack>& threads() const { return threads_; }

 private:
  void wait_for_held_gil();
  void read_when_written(const std::string& seen);
  void end();
  [[nodiscard]] int64_t hook_wake_ups() const;
  [[nodiscard]] bool is_safe_to_signal() const;

  pid_t pid_ = 0;
  std::string file_;
  SignalOffer offer_;
  int64_t earlier_wake_ups_ = 0;
  Timer timer_;
  EventLoop::Callback ended_;
  std::vector<protocol::ThreadStack> threads_;
};

/// The threads in faulthandler's output, but for the one that wrote it. `main_thread` is Python's
/// id of the thread to put first; without that thread the result is empty.
std::vector<protocol::ThreadStack> parse_faulthandler_dump(std::string_view text,
                                                           uint64_t main_thread);

}  // namespace hvdrun::agent
