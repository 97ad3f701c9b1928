#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "base/fd.h"

namespace hvdrun::transport {

/// A local process in a session of its own, so that it has no terminal to prompt on and does not
/// get Ctrl-C directly. Its stdin and stdout are one socket, and the tail of its stderr is kept.
/// Destroying the Child closes these streams without killing the process. Loop thread only.
class Child {
 public:
  /// Searches PATH. Throws Error if it cannot start.
  Child(EventLoop& loop, const std::vector<std::string>& argv);
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  /// Non-blocking.
  [[nodiscard]] int stream() const { return stream_.get(); }
  [[nodiscard]] std::string stderr_tail();
  /// The callback sees each block of stderr as it is read, and must not destroy this object.
  void on_stderr(std::function<void(std::string_view)> callback) {
    on_stderr_ = std::move(callback);
  }

  /// Calls back once with the exit code, or 128 + the signal. The callback may destroy this object.
  void on_exit(std::function<void(int)> callback);
  /// Sends `signal` to the process's group.
  void terminate(int signal = SIGTERM);

 private:
  void read_stderr();
  void poll_exit(Duration pause);

  pid_t pid_ = -1;
  std::optional<int> status_;
  Fd stream_;
  Fd stderr_;
  std::string tail_;
  std::unique_ptr<FdWatcher> stderr_watcher_;
  Timer exit_timer_;
  std::function<void(int)> on_exit_;
  std::function<void(std::string_view)> on_stderr_;
};

/// Appends to a buffer that keeps only its last few kilobytes.
void append_to_tail(std::string& tail, std::string_view bytes);

}  // namespace hvdrun::transport
