#pragma once

#include <map>
#include <string>
#include <string_view>

namespace hvdrun::launcher {

/// Merges byte streams into one, a whole line at a time, with a prefix before each line. Both \n
/// and \r end a line. With one source and no prefix, the bytes pass unchanged. No I/O: each call
/// appends to `out`.
///
/// An unfinished line is held back for kPatientTicks. It is shown sooner if it is a progress bar,
/// or if the output is a terminal, where it may be a prompt. If another source then interrupts the
/// line, a short line is repeated whole, and a long line continues after a new prefix.
class LineMerger {
 public:
  static constexpr int kPatientTicks = 20;

  struct Options {
    bool terminal = false;
    /// Only one source writes here, so unfinished lines need not be held back for long.
    bool single_source = false;
    /// A longer line is passed on in pieces.
    size_t longest_line = size_t{1} << 20;
  };

  explicit LineMerger(Options options) : options_(options) {}

  void add(int source, std::string_view prefix, std::string_view bytes, std::string& out);

  /// Call at intervals. Shows the unfinished lines that have been held for long enough.
  /// Returns whether another call is needed.
  bool tick(std::string& out);

  /// Shows the source's unfinished line, adding no newline of its own.
  void flush(int source, std::string& out);
  /// Flushes every source. Whatever is added afterwards starts a new line.
  void flush_all(std::string& out);

  /// Removes and returns the source's unfinished line. Also erases it from the terminal if it is
  /// the last line there.
  std::string take_back(int source, std::string& out);

  /// Makes sure that what follows starts on a new line.
  void end_line(std::string& out);

 private:
  struct Source {
    std::string prefix;
    std::string held;
    size_t shown = 0;       ///< How much of `held` has been shown.
    bool prefixed = false;  ///< The line has begun in the output.
    bool after_return = false;
    int ticks_held = 0;
  };

  void put(Source& source, std::string_view line, std::string_view ending, std::string& out);
  void show_held(Source& source, std::string& out);

  Options options_;
  std::map<int, Source> sources_;
  /// The source whose text is on the last line of the output, if no newline has followed it.
  Source* open_ = nullptr;
  Source ended_;  ///< Stands for a source that flush_all() has ended.
};

}  // namespace hvdrun::launcher
