#include "launcher/output/screen.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/format.h"

namespace hvdrun::launcher {
namespace {

constexpr std::string_view kEraseRow = "\r\x1b[K";
constexpr std::string_view kEraseBelow = "\x1b[J";
/// Moves the cursor down a row, scrolling if needed. Unlike \n, it keeps the column.
constexpr std::string_view kIndex = "\033D";
// Rows are cut to fit, but a terminal may draw a character wider than we expect.
constexpr std::string_view kSaveCursorAndStopWrapping = "\0337\x1b[?7l";
constexpr std::string_view kWrapAndRestoreCursor = "\x1b[?7h\0338";

/// The row for a line that may be too long for it, scrolled sideways to show the cursor.
std::string input_row(const InputLine& input, int columns) {
  const std::string line = input.prompt + input.text;
  std::string_view before = std::string_view(line).substr(0, input.prompt.size() + input.cursor);
  const std::string_view after = std::string_view(line).substr(before.size());
  int width = width_of(before);
  while (width >= columns && !before.empty()) {
    const size_t length = character_length(before);
    width -= width_of(before.substr(0, length));
    before.remove_prefix(length);
  }
  const std::string rest = fit_to_width(after, columns - 1 - width);
  const int back = width_of(rest);
  return std::string(before) + rest + (back > 0 ? sformat("\x1b[{}D", back) : "");
}

}  // namespace

Window window_of(int fd, std::string_view term) {
  if (::isatty(fd) == 0 || term == "dumb") return {};
  return [fd] {
    winsize size{};
    const bool known = ::ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0;
    return known ? WindowSize{size.ws_row, size.ws_col} : WindowSize{};
  };
}

template <typename Step>
void Screen::make_way(std::string& out, Step step) {
  const size_t start = out.size();
  step();
  if (out.size() == start) return;
  std::string erasure;
  erase(erasure);
  out.insert(start, erasure);
  input_ ? draw_input(out) : draw_bars(out);
}

template <typename Step>
void Screen::advance_bars(int id, std::string& out, Step step) {
  const auto found = sources_.find(id);
  if (found == sources_.end() || !found->second.bars) return;
  Source& source = found->second;
  std::string finished;
  step(*source.bars, finished);
  if (source.bars->over()) source.bars.reset();
  if (!finished.empty()) merger_.add(id, source.prefix, finished, out);
}

void Screen::add(int source, std::string_view prefix, std::string_view bytes, std::string& out) {
  make_way(out, [&] {
    if (!separates_bars_) return merger_.add(source, prefix, bytes, out);
    Source& state = sources_[source];
    state.prefix = prefix;
    std::string joined = std::exchange(state.cut_sequence, "");
    if (!joined.empty()) bytes = joined.append(bytes);
    if (const size_t last = bytes.rfind('\x1b'); last != std::string_view::npos) {
      const ControlSequence sequence = control_sequence(bytes.substr(last));
      if (sequence.length > 0 && sequence.command == 0) state.cut_sequence = bytes.substr(last);
      bytes.remove_suffix(state.cut_sequence.size());
    }
    split_off_bars(source, state, bytes, out);
  });
}

void Screen::split_off_bars(int id, Source& source, std::string_view bytes, std::string& out) {
  while (!bytes.empty()) {
    if (source.bars) {
      advance_bars(id, out, [&](BarRows& bars, std::string& done) { bars.add(bytes, done); });
      continue;
    }
    const std::string_view ordinary = bytes.substr(0, BarRows::find_redraw(bytes));
    bytes.remove_prefix(ordinary.size());
    // A bar that has ended on stderr comes before the line that follows it on stdout.
    if (!ordinary.empty()) advance_bars(id ^ 1, out, std::mem_fn(&BarRows::settle));
    merger_.add(id, source.prefix, ordinary, out);
    if (!bytes.empty()) source.bars.emplace(merger_.take_back(id, out));
  }
}

bool Screen::tick(std::string& out) {
  bool again = false;
  make_way(out, [&] {
    for (auto& [id, source] : sources_) {
      if (source.bars) advance_bars(id, out, std::mem_fn(&BarRows::tick));
      again |= source.bars.has_value();
    }
    again |= merger_.tick(out);
  });
  draw_bars(out);
  return again;
}

void Screen::flush_source(int id, std::string& out) {
  advance_bars(id, out, std::mem_fn(&BarRows::finish_all));
  if (const auto found = sources_.find(id); found != sources_.end()) {
    merger_.add(id, found->second.prefix, std::exchange(found->second.cut_sequence, ""), out);
  }
  merger_.flush(id, out);
}

void Screen::flush(int source, std::string& out) {
  make_way(out, [&] { flush_source(source, out); });
}

void Screen::flush_all(std::string& out) {
  make_way(out, [&] {
    for (const auto& entry : sources_) flush_source(entry.first, out);
    merger_.flush_all(out);
  });
  sources_.clear();
  draw_bars(out);
}

void Screen::end_line(std::string& out) {
  make_way(out, [&] { merger_.end_line(out); });
}

void Screen::add_lines(std::string_view lines, std::string& out) {
  make_way(out, [&] {
    for (const auto& entry : sources_)
      advance_bars(entry.first, out, std::mem_fn(&BarRows::settle));
    merger_.end_line(out);
    out += lines;
  });
}

void Screen::hide_bars(bool hidden, std::string& out) {
  bars_hidden_ = hidden;
  if (hidden) draw_bars(out);
}

void Screen::set_input(std::optional<InputLine> input, std::string& out) {
  if (!input || !input_) erase(out);
  input_ = std::move(input);
  if (input_) draw_input(out);
}

void Screen::accept_input(std::string& out) {
  if (!input_) return;
  // A terminal that cannot move its cursor has echoed the line itself.
  if (window_) {
    const std::string line = input_->prompt + input_->text;
    if (drawn_input_ != line) (out += kEraseRow) += line;
    out += '\n';
  }
  input_.reset();
  drawn_input_.reset();
}

void Screen::erase(std::string& out) {
  if (!std::exchange(drawn_bars_, "").empty()) out += kEraseBelow;
  if (std::exchange(drawn_input_, std::nullopt)) out += window_ ? kEraseRow : "\n";
}

void Screen::draw_input(std::string& out) {
  merger_.end_line(out);
  const std::string row = window_ ? input_row(*input_, window_().columns) : input_->prompt;
  if (drawn_input_ && !row.starts_with(*drawn_input_)) erase(out);
  out += std::string_view(row).substr(drawn_input_.value_or("").size());
  drawn_input_ = row;
}

void Screen::draw_bars(std::string& out) {
  std::vector<std::pair<const Source*, std::string_view>> bars;
  for (const auto& [id, source] : sources_) {
    if (!source.bars || bars_hidden_ || input_) continue;
    for (const std::string_view text : source.bars->visible()) bars.emplace_back(&source, text);
  }
  std::string frame;
  const WindowSize size = bars.empty() ? WindowSize{} : window_();
  if (const size_t rows = std::min<size_t>(bars.size(), size.rows - 1); rows > 0) {
    for (size_t row = 0; row < rows; ++row) frame += kIndex;
    frame += sformat("\x1b[{}A{}", rows, kSaveCursorAndStopWrapping);
    for (size_t row = 0; row < rows; ++row) {
      const std::string text = row + 1 == rows && rows < bars.size()
                                   ? sformat("... and {} more bars", bars.size() - row)
                                   : bars[row].first->prefix + std::string(bars[row].second);
      frame += "\r\x1b[B" + fit_to_width(text, size.columns);
    }
    frame += kWrapAndRestoreCursor;
  }
  if (frame == drawn_bars_) return;
  if (!drawn_bars_.empty()) out += kEraseBelow;
  out += drawn_bars_ = std::move(frame);
}

}  // namespace hvdrun::launcher
