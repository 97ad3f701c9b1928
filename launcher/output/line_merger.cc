#include "launcher/output/line_merger.h"

#include <algorithm>
#include <utility>

namespace hvdrun::launcher {
namespace {

// Ranks that take turns adding dots to endless lines must not repeat all of them each time.
constexpr size_t kLongestRepeat = 1024;

}  // namespace

void LineMerger::add(int id, std::string_view prefix, std::string_view bytes, std::string& out) {
  Source& source = sources_[id];
  source.prefix = prefix;
  size_t newline = bytes.find('\n');
  size_t carriage_return = bytes.find('\r');
  size_t start = 0;
  for (size_t end = 0; (end = std::min(newline, carriage_return)) != std::string_view::npos;) {
    std::string_view line = bytes.substr(start, end - start);
    if (!source.held.empty()) line = source.held.append(line);
    put(source, line, bytes.substr(end, 1), out);
    source.held.clear();
    source.shown = 0;
    source.prefixed = false;
    source.ticks_held = 0;
    source.after_return = end == carriage_return;
    start = end + 1;
    (end == newline ? newline : carriage_return) = bytes.find(bytes[end], start);
  }
  source.held += bytes.substr(start);
  if (source.held.size() > options_.longest_line) {
    show_held(source, out);
    source.held.clear();
    source.shown = 0;
  }
}

void LineMerger::put(Source& source, std::string_view line, std::string_view ending,
                     std::string& out) {
  if (open_ != &source) {
    // The whole line has been shown, and the source that interrupted it has already ended it.
    if (line.size() == source.shown && (source.prefixed || source.after_return)) return;
    if (open_ && options_.terminal && open_->after_return && source.after_return) {
      out += "\r\x1b[K";  // Progress bars take turns on one line.
    } else {
      end_line(out);
    }
    if (source.shown <= kLongestRepeat) source.shown = 0;
    source.prefixed = false;
  }
  if (!source.prefixed && !(line.empty() && source.after_return)) out += source.prefix;
  out += line.substr(source.shown);
  out += ending;
  open_ = !ending.empty() && ending[0] == '\n' ? nullptr : &source;
}

void LineMerger::show_held(Source& source, std::string& out) {
  if (source.held.size() == source.shown) return;
  put(source, source.held, "", out);
  source.shown = source.held.size();
  source.prefixed = true;
  source.ticks_held = 0;
}

bool LineMerger::tick(std::string& out) {
  bool again = false;
  for (auto& [id, source] : sources_) {
    const bool live = options_.terminal || options_.single_source || source.after_return;
    if (source.held.size() == source.shown) continue;
    if (++source.ticks_held > (live ? 1 : kPatientTicks)) {
      show_held(source, out);
    } else {
      again = true;
    }
  }
  return again;
}

void LineMerger::flush(int source, std::string& out) {
  if (const auto found = sources_.find(source); found != sources_.end()) {
    show_held(found->second, out);
  }
}

void LineMerger::flush_all(std::string& out) {
  for (auto& [id, source] : sources_) show_held(source, out);
  if (open_) open_ = &ended_;
  sources_.clear();
}

std::string LineMerger::take_back(int source, std::string& out) {
  Source& state = sources_[source];
  if (open_ == &state) {
    out += "\r\x1b[K";
    open_ = nullptr;
  }
  return std::exchange(state, {.prefix = state.prefix}).held;
}

void LineMerger::end_line(std::string& out) {
  if (std::exchange(open_, nullptr)) out += '\n';
}

}  // namespace hvdrun::launcher
