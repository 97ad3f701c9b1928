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

/// Asks the terminal at `fd` for its size at each call. Empty if `fd` is no terminal, or if
/// `term`, the value of TERM, says that it cannot move its cursor.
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
/// The bars are drawn below the cursor, which stays where the ordinary output has ended. So erasing
/// them takes no count of rows, which a resized window or a typed newline would make wrong.
class Screen {
 public:
  /// Without a `window`, the cursor is never moved.
  explicit Screen(LineMerger::Options options, Window window = {})
      : merger_(options), window_(std::move(window)), separates_bars_(window_ != nullptr) {}

  /// Whether bars get rows of their own, where they can. If not, they pass as LineMerger has it.
  void separate_bars(bool separate) { separates_bars_ = separate && window_; }

  // As in LineMerger. Sources 2n and 2n + 1 are the two streams of one process.
  void add(int source, std::string_view prefix, std::string_view bytes, std::string& out);
  bool tick(std::string& out);
  void flush(int source, std::string& out);
  void flush_all(std::string& out);
  void end_line(std::string& out);

  /// Whole lines that come from no source.
  void add_lines(std::string_view lines, std::string& out);

  /// The bars come back with the first tick after this is undone.
  void hide_bars(bool hidden, std::string& out);
  /// Shows the line, in place of the bars, or takes it away.
  void set_input(std::optional<InputLine> input, std::string& out);
  /// Leaves the input line standing as ordinary output.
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
  /// If `step` adds ordinary output, the bars or the input line make way for it.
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

/// Calls a Screen, for its owner to write `out`.
using Drawing = std::function<void(Screen& screen, std::string& out)>;

}  // namespace hvdrun::launcher
