#pragma once

#include <array>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "launcher/output/async_writer.h"
#include "launcher/output/log_folder.h"
#include "launcher/output/output_copy.h"
#include "launcher/output/screen.h"
#include "launcher/output/torchrun_logs.h"
#include "launcher/protocol/messages.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {

/// Where the ranks' output goes: the launcher's stdout and stderr, and the files of
/// --output-filename and --log-dir. No call blocks on a reader. Use it from the loop's thread.
class Console {
 public:
  /// `closed` is called when the reader of stdout or stderr has gone. Throws InputError if the
  /// folder of either flag cannot be made.
  Console(EventLoop& loop, const JobSpec& spec, std::function<void()> closed);

  void copy_to(OutputCopy& copy) { copy_ = &copy; }
  /// Sets the time that further timestamps show, for replaying a log.
  void set_time(time_t time) { time_ = time; }

  /// Prepares for `ranks` ranks. Call it again when the job grows or restarts. Throws InputError if
  /// the log files cannot be made.
  void open(int ranks);
  /// See TorchrunLogs::start() and TorchrunLogs::finish().
  void starting(const protocol::Spawn& spawn, const std::string& host,
                const std::string& host_name) {
    torchrun_logs_.start(spawn, host, host_name);
    if (copy_) copy_->starting(spawn, host);
  }
  void exited(const protocol::Exit& exit) { torchrun_logs_.finish(exit); }

  /// A helper has no `rank`. `written` is called once the bytes no longer take up room in the
  /// queue.
  void write(const protocol::Output& output, std::optional<int> rank, EventLoop::Callback written);
  /// Shows the process's unfinished lines.
  void end_lines(protocol::ProcessId id, std::optional<int> rank);
  /// Prints a message from the launcher on its own line of stderr, and saves it with the logs.
  void announce(const std::string& message);
  /// Announces why the job failed, and saves that with the logs.
  void report(const std::string& block);
  /// Shows the unfinished lines of all processes.
  void end_attempt();
  /// Calls back once everything so far has been written.
  void flush(EventLoop::Callback callback) { writer_.then(std::move(callback)); }

  /// Draws on the terminal that shows the output. Returns false if there is none.
  bool draw(const Drawing& drawing);
  /// The value of TERM.
  [[nodiscard]] std::string terminal_type() const;

  /// Whether a write has failed for a reason other than a closed pipe.
  [[nodiscard]] bool lost_output() const { return lost_output_; }

 private:
  struct Destination {
    std::string name;
    int fd = -1;
    Screen merger;
    bool colour = false;
    Fd owned;
  };

  void add_files(int rank);
  /// The standard stream and the log file that a process's stream goes to. Either may be null.
  std::array<Destination*, 2> destinations(protocol::ProcessId id, std::optional<int> rank,
                                           protocol::Stream stream);
  [[nodiscard]] std::string prefix(protocol::ProcessId id, std::optional<int> rank,
                                   protocol::Stream stream, bool colour) const;
  template <typename Step>
  void emit(Destination& destination, const Step& step);
  void tick_soon();
  void tick();
  void write_failed(int fd, int error);

  const JobSpec& spec_;
  std::function<void()> closed_;
  OutputCopy* copy_ = nullptr;
  std::optional<time_t> time_;
  /// A single entry if stdout and stderr are the same file, so that their lines are not mixed.
  std::deque<Destination> streams_;
  std::optional<LogFolder> folder_;
  std::deque<Destination> files_;  ///< Two per rank.
  std::vector<bool> shown_;
  size_t digits_ = 0;  ///< The width of ranks in folder names. Does not change when the job grows.
  TorchrunLogs torchrun_logs_;  ///< Its files stay open until `writer_` has stopped.
  AsyncWriter writer_;
  Timer ticker_;
  bool ticking_ = false;
  bool lost_output_ = false;
};

}  // namespace hvdrun::launcher
