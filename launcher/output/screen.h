#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "launcher/output/bar_rows.h"
#include "launcher/output/line_merger.h"

namespace hvdrun::launcher {

struct WindowSize {
  int rows = 24;
  int columns = 80;
};
using Window = std::function<WindowSize()>;

/// Returns a function that queries the size of the terminal at `fd`. The function is empty if `fd`
/// is not a terminal, or if `term`, the value of TERM, says that the cursor cannot be moved.
Window window_of(int fd, std::string_view term);

/// A line that the user is typing.
struct InputLine {
  std::string prompt;
  std::string text;
  size_t cursor = 0;  ///< In bytes of `text`.
};

/// A LineMerger that, on a terminal, also gives each progress bar a row of its own and keeps a
/// debugger's prompt below the output. No I/O: each call appends to `out`.
///
/// The bars are drawn below the cursor, which stays at the end of the ordinary output. Erasing them
/// therefore needs no row count, which a resized window or a typed newline would make wrong.
class Screen {
 public:
  /// Without a `window`, the cursor is never moved.
  explicit Screen(LineMerger::Options options, Window window = {})
      : merger_(options), window_(std::move(window)), separates_bars_(window_ != nullptr) {}

  /// Sets whether bars get their own rows, which needs a `window`. Otherwise LineMerger handles
  /// them.
  void separate_bars(bool separate) { separates_bars_ = separate && window_; }

  // As in LineMerger. Sources 2n and 2n + 1 are the two streams of one process.
  void add(int source, std::string_view prefix, std::string_view bytes, std::string& out);
  bool tick(std::string& out);
  void flush(int source, std::string& out);
  void flush_all(std::string& out);
  void end_line(std::string& out);

  /// Adds whole lines that belong to no source, such as the launcher's messages.
  void add_lines(std::string_view lines, std::string& out);

  /// Hides or unhides the bars. They reappear at the first tick after they are unhidden.
  void hide_bars(bool hidden, std::string& out);
  /// Shows the input line in place of the bars. An empty `input` removes the line.
  void set_input(std::optional<InputLine> input, std::string& out);
  /// Turns the input line into ordinary output.
  void accept_input(std::string& out);

 private:
  struct Source {
    std::string prefix;
    std::string cut_sequence;  ///< The start of a control sequence whose end has not arrived.
    std::optional<BarRows> bars;
  };

  void split_off_bars(int id, Source& source, std::string_view bytes, std::string& out);
  /// Calls `step` with the source's bars, if it has any, and passes on the rows that it finishes.
  template <typename Step>
  void advance_bars(int id, std::string& out, Step step);
  void flush_source(int id, std::string& out);
  /// Runs `step`. If that adds ordinary output, the bars or the input line are redrawn below it.
  template <typename Step>
  void make_way(std::string& out, Step step);
  void erase(std::string& out);
  void draw_bars(std::string& out);
  void draw_input(std::string& out);

  LineMerger merger_;
  Window window_;
  bool separates_bars_;
  std::map<int, Source> sources_;
  bool bars_hidden_ = false;
  std::string drawn_bars_;
  std::optional<InputLine> input_;
  std::optional<std::string> drawn_input_;
};

/// A function that draws on a Screen. The Screen's owner then writes `out` to the terminal.
using Drawing = std::function<void(Screen& screen, std::string& out)>;

}  // namespace hvdrun::launcher
