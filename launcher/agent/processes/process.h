#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>

#include "base/event_loop.h"
#include "base/fd.h"
#include "launcher/agent/processes/spawn.h"
#include "launcher/agent/processes/stderr_tail.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::agent {

using Send = std::function<void(const protocol::ToLauncher&)>;

/// A rank or helper, and the relay of its standard streams. The relay goes on after the process has
/// exited, since its children may hold the pipes.
class Process {
 public:
  /// `child` must have been started with `options`.
  Process(EventLoop& loop, const protocol::Spawn& request, const SpawnOptions& options,
          PipedChild child, Send send);

  [[nodiscard]] pid_t pid() const { return pid_; }
  /// True until reaped() is called.
  [[nodiscard]] bool running() const { return !exit_; }
  [[nodiscard]] bool told_to_stop() const { return stopped_; }

  [[nodiscard]] TimePoint started() const { return started_; }
  [[nodiscard]] std::optional<TimePoint> last_output() const { return last_output_; }

  /// Records that the process was told to stop. Has no effect on an exit that was already reaped.
  void mark_stopped() { stopped_ = true; }

  void add_credit(int64_t bytes);
  /// Does nothing unless the process takes input.
  void give_input(const std::string& bytes);

  /// Relays what the pipes hold now, even if the output credit is used up.
  void drain();
  /// Records the end of the process, given the status from waitpid().
  void reaped(int wait_status);
  /// Sends protocol::Exit. Does nothing if the process still runs or its exit was already reported.
  void report_exit();

 private:
  struct End {
    Fd fd;
    std::unique_ptr<FdWatcher> watcher;

    void open(EventLoop& loop, Fd pipe_end);
    void close();
  };

  void watch_output();
  size_t relay(protocol::Stream stream, size_t limit);
  void write_input();

  protocol::ProcessId id_;
  Send send_;
  pid_t pid_ = 0;
  TimePoint started_ = Clock::now();
  std::optional<TimePoint> last_output_;
  std::optional<protocol::Exit> exit_;
  bool reported_ = false;
  bool stopped_ = false;
  uint64_t earlier_memory_kills_;
  std::string error_file_;

  std::array<End, 2> outputs_;  // Indexed by protocol::Stream.
  int64_t credit_;
  StderrTail stderr_tail_;
  End input_;
  std::string unwritten_input_;
};

}  // namespace hvdrun::agent
