#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/output/screen_text.h"

namespace hvdrun::launcher {

/// Emulates the rows that one stream redraws, as if the stream had a terminal to itself. It
/// interprets what progress bars send: \r, \b, and the sequences that erase a row or move up and
/// down. Text that is written over a row replaces the whole row. No I/O.
///
/// A \n after a bar may end the bar, or lead to a nested bar below it, from which the stream moves
/// up again. So a bar is finished only once the cursor has stayed below it for kSettleTicks, or an
/// ordinary line has followed it. Finished rows are appended to `finished`, each with a newline.
class BarRows {
 public:
  static constexpr int kSettleTicks = 10;

  /// The offset in `bytes` of the first control code that redraws a row, or npos.
  static size_t find_redraw(std::string_view bytes);

  /// `line` is the stream's unfinished line so far.
  explicit BarRows(std::string line) : rows_{{.text = std::move(line)}} {}

  /// Consumes `bytes` from the front, until they run out or over() becomes true. `bytes` must not
  /// end within a control sequence.
  void add(std::string_view& bytes, std::string& finished);
  void tick(std::string& finished);
  /// Finishes the bars that the cursor has left, without waiting.
  void settle(std::string& finished);
  void finish_all(std::string& finished);

  /// True once no bar is left. Any unfinished line has then been appended to `finished`, without a
  /// newline.
  [[nodiscard]] bool over() const { return rows_.empty(); }
  /// The rows that are not blank.
  [[nodiscard]] std::vector<std::string_view> visible() const;

 private:
  struct Row {
    std::string text;
    bool redrawn = false;
    uint64_t written_at = 0;  ///< The value of `writes_` at the last write.
    int ticks_left_behind = 0;
  };

  void write(std::string_view text);
  void obey(const ControlSequence& sequence, std::string_view bytes);
  void erase_row();
  void line_feed(std::string& finished);
  void move_up();
  void move_down();
  void finish(size_t count, std::string& finished);

  std::deque<Row> rows_;
  size_t cursor_ = 0;
  /// How many rows above the cursor the stream redraws as one block. These rows are not finished by
  /// time, however rarely they are redrawn.
  size_t block_rows_ = 0;
  uint64_t writes_ = 0;

  // The three members below take effect with the next text, since a bar may end with the codes that
  // prepare its next state.
  bool replaces_ = false;
  size_t backspaces_ = 0;
  std::string codes_;
};

}  // namespace hvdrun::launcher
