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

/// How to make faulthandler dump a process's stacks. The hook publishes these values as the target
/// of a symbolic link beside its socket.
struct SignalOffer {
  int signal = 0;
  pid_t hook_thread = 0;
  int descriptor = -1;       ///< The descriptor that faulthandler writes to.
  uint64_t main_thread = 0;  ///< Python's id of the main thread.
};

std::optional<SignalOffer> read_signal_offer(const std::string& socket_folder, pid_t pid);

/// Uses Python's faulthandler to get the stacks of a hooked process in which a thread does not
/// release the GIL.
///
/// faulthandler walks the frames without a lock, which is only safe while no Python code runs. So
/// the signal is sent only after the hook's thread has repeatedly failed to get the GIL.
class SignalDump {
 public:
  /// Returns null unless the process has a usable SignalOffer. `ended` is called once from the
  /// loop, and may destroy this object.
  static std::unique_ptr<SignalDump> start(EventLoop& loop, const std::string& socket_folder,
                                           pid_t pid, EventLoop::Callback ended);
  explicit SignalDump(EventLoop& loop) : timer_(loop) {}

  [[nodiscard]] bool ended() const { return !ended_; }
  /// The main thread comes first. Empty until ended(), and if the dump failed.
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

/// Returns the threads in faulthandler's output, except the thread that wrote the dump.
/// `main_thread` is Python's id of the thread to put first. The result is empty if the dump lacks
/// that thread.
std::vector<protocol::ThreadStack> parse_faulthandler_dump(std::string_view text,
                                                           uint64_t main_thread);

}  // namespace hvdrun::agent
