#include "launcher/output/bar_rows.h"

#include <algorithm>
#include <utility>

#include "base/plain_text.h"
#include "base/text.h"

namespace hvdrun::launcher {
namespace {

// Beyond these sizes the output is no progress bar, and is passed on.
constexpr size_t kMostRows = 256;
constexpr size_t kLongestRow = size_t{16} << 10;

bool is_blank(std::string_view text) { return trim(plain_text(text)).empty(); }

}  // namespace

size_t BarRows::find_redraw(std::string_view bytes) {
  size_t carriage_return = bytes.find('\r');
  while (carriage_return < bytes.size() && bytes.substr(carriage_return).starts_with("\r\n")) {
    carriage_return = bytes.find('\r', carriage_return + 1);
  }
  bytes = bytes.substr(0, carriage_return);
  for (size_t at = bytes.find('\x1b'); at < bytes.size(); at = bytes.find('\x1b', at + 1)) {
    const ControlSequence sequence = control_sequence(bytes.substr(at));
    if (sequence.command == 'A' || sequence.command == 'F') return at;
    if (sequence.command == 'G' && sequence.number <= 1) return at;
  }
  return carriage_return;
}

void BarRows::add(std::string_view& bytes, std::string& finished) {
  while (!bytes.empty() && !over()) {
    size_t length = 1;
    if (bytes[0] == '\n') {
      line_feed(finished);
    } else if (bytes[0] == '\r') {
      replaces_ = true;
    } else if (bytes[0] == '\b') {
      ++backspaces_;
    } else if (const ControlSequence sequence = control_sequence(bytes); sequence.command != 0) {
      length = sequence.length;
      obey(sequence, bytes.substr(0, length));
    } else {
      length = std::min(bytes.find_first_of("\n\r\b\x1b", 1), bytes.size());
      write(bytes.substr(0, length));
    }
    bytes.remove_prefix(length);
    if (over() || rows_[cursor_].text.size() + codes_.size() <= kLongestRow) continue;
    rows_[cursor_].redrawn = replaces_ = false;
    rows_[cursor_].text += std::exchange(codes_, "");
    rows_.resize(cursor_ + 1);
    finish(cursor_, finished);
  }
}

void BarRows::write(std::string_view text) {
  Row& row = rows_[cursor_];
  if (std::exchange(replaces_, false)) erase_row();
  for (; backspaces_ > 0 && !row.text.empty(); row.text.pop_back()) {
    if ((row.text.back() & 0xc0) != 0x80) --backspaces_;
  }
  backspaces_ = 0;
  row.text += std::exchange(codes_, "");
  row.text += text;
  row.written_at = ++writes_;
}

void BarRows::obey(const ControlSequence& sequence, std::string_view bytes) {
  const size_t count = std::clamp<size_t>(sequence.number, 1, kMostRows);
  switch (sequence.command) {
    case 'A':
    case 'F':
      for (size_t i = 0; i < count; ++i) move_up();
      return;
    case 'B':
    case 'E':
      for (size_t i = 0; i < count && rows_.size() < kMostRows; ++i) move_down();
      return;
    case 'G':
      replaces_ |= sequence.number <= 1;
      return;
    case 'J':
      rows_.resize(cursor_ + 1);
      [[fallthrough]];
    case 'K':
      if (replaces_ || sequence.number != 0) erase_row();
      return;
    default:
      (replaces_ ? codes_ : rows_[cursor_].text) += bytes;
  }
}

void BarRows::erase_row() {
  rows_[cursor_].text.clear();
  rows_[cursor_].redrawn = true;
}

void BarRows::line_feed(std::string& finished) {
  const Row& row = rows_[cursor_];
  const bool ordinary = cursor_ + 1 == rows_.size() && !row.redrawn && !is_blank(row.text);
  move_down();
  if (cursor_ > block_rows_) block_rows_ = 0;
  if (ordinary && block_rows_ == 0) return finish(cursor_, finished);
  if (rows_.size() > kMostRows) finish(1, finished);
}

void BarRows::move_up() {
  if (cursor_ > 0) {
    --cursor_;
  } else if (rows_.size() < kMostRows) {
    // The row above was already written as an ordinary line, so a new row replaces it.
    if (is_blank(rows_.back().text)) block_rows_ = rows_.size();
    rows_.push_front({.redrawn = true});
  }
  rows_[cursor_].ticks_left_behind = 0;
  replaces_ = true;
}

void BarRows::move_down() {
  rows_[cursor_].text += std::exchange(codes_, "");
  backspaces_ = 0;
  replaces_ = ++cursor_ < rows_.size();
  if (!replaces_) rows_.emplace_back();
}

void BarRows::tick(std::string& finished) {
  if (block_rows_ > 0) return;
  size_t settled = 0;
  for (size_t row = 0; row < cursor_; ++row) {
    if (++rows_[row].ticks_left_behind > kSettleTicks && settled == row) ++settled;
  }
  if (settled > 0) finish(settled, finished);
}

void BarRows::settle(std::string& finished) {
  if (block_rows_ == 0 && cursor_ > 0) finish(cursor_, finished);
}

void BarRows::finish_all(std::string& finished) {
  settle(finished);
  for (const std::string_view text : visible()) (finished += text) += '\n';
  rows_.clear();
}

/// `count` is at most `cursor_`.
void BarRows::finish(size_t count, std::string& finished) {
  uint64_t newest = 0;
  for (; count > 0; --count, --cursor_, rows_.pop_front()) {
    const Row& row = rows_.front();
    if (row.redrawn && is_blank(row.text)) continue;
    (finished += row.text) += '\n';
    newest = std::max(newest, row.written_at);
  }
  // tqdm writes a lower bar's final state on the top row, and does not erase its previous state.
  for (size_t row = cursor_; row < rows_.size(); ++row) {
    if (rows_[row].redrawn && rows_[row].written_at < newest) rows_[row].text.clear();
  }
  if (rows_.size() > 1 || rows_[0].redrawn || replaces_) return;
  finished += rows_[0].text;
  rows_.clear();
}

std::vector<std::string_view> BarRows::visible() const {
  std::vector<std::string_view> texts;
  for (const Row& row : rows_) {
    if (!is_blank(row.text)) texts.emplace_back(row.text);
  }
  return texts;
}

}  // namespace hvdrun::launcher
