#pragma once

#include <array>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "launcher/output/async_writer.h"
#include "launcher/output/line_merger.h"
#include "launcher/protocol/messages.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {

/// Where the ranks' output goes: the launcher's stdout and stderr, and the files of
/// --output-filename. No call blocks on a reader. Use it from the loop's thread.
class Console {
 public:
  /// `closed` is called when the reader of stdout or stderr has gone.
  Console(EventLoop& loop, const JobSpec& spec, std::function<void()> closed);

  /// Prepares for so many ranks; after a restart it carries on in the same files. Throws
  /// InputError if they cannot be made.
  void open(int ranks);
  /// The same for a job that may grow: call it again when it does.
  void open_elastic(int ranks);

  /// `written` is called once the bytes no longer take up room in the queue.
  void write(const protocol::Output& output, EventLoop::Callback written) {
    write(output, output.id, std::move(written));
  }
  /// Shows what the rank left unfinished.
  void end_lines(int rank) { end_lines(rank, rank); }
  /// The same two for a process whose id is not its rank.
  void write(const protocol::Output& output, int rank, EventLoop::Callback written);
  void end_lines(int id, int rank);
  /// A message from the launcher itself, on a line of its own on stderr.
  void announce(const std::string& message);
  /// Shows whatever is still unfinished.
  void end_attempt();
  /// Calls back once everything so far has been written.
  void flush(EventLoop::Callback callback) { writer_.then(std::move(callback)); }

  /// Whether something could not be written, other than for lack of a reader.
  [[nodiscard]] bool lost_output() const { return lost_output_; }

 private:
  struct Destination {
    std::string name;
    int fd = -1;
    LineMerger merger;
    bool colour = false;
    Fd owned;
  };

  void add_files(int rank, size_t digits);
  /// Where a process's stream goes; null for none.
  std::array<Destination*, 2> destinations(int id, protocol::Stream stream);
  [[nodiscard]] std::string prefix(int id, protocol::Stream stream, bool colour) const;
  template <typename Step>
  void emit(Destination& destination, Step step);
  void tick_soon();
  void write_failed(int fd, int error);

  const JobSpec& spec_;
  std::function<void()> closed_;
  /// One if stdout and stderr are the same file, whose lines must then take turns.
  std::deque<Destination> streams_;
  std::deque<Destination> files_;  ///< Two per rank.
  std::vector<bool> shown_;
  size_t digits_ = 0;  ///< Of the ranks in an elastic job's folder names.
  AsyncWriter writer_;
  Timer ticker_;
  bool ticking_ = false;
  bool lost_output_ = false;
};

}  // namespace hvdrun::launcher
