#include "launcher/job/exit_text.h"

#include <csignal>
#include <cstring>

#include "base/format.h"
#include "base/text.h"
#include "launcher/protocol/signal_name.h"

namespace hvdrun::launcher {
namespace {

constexpr size_t kTailLines = 10;
constexpr size_t kLineBytes = 400;

/// As a terminal would leave them: of a progress bar, only the last state.
std::vector<std::string> last_lines(const std::string& text) {
  std::vector<std::string> lines;
  for (std::string line : split_at(text, '\n')) {
    line.erase(line.find_last_not_of("\r ") + 1);
    line.erase(0, line.rfind('\r') + 1);
    if (line.size() > kLineBytes) {
      size_t end = kLineBytes;
      while (end > kLineBytes - 4 && (line[end] & 0xC0) == 0x80) --end;  // Not inside a character.
      line = line.substr(0, end) + "...";
    }
    if (!line.empty()) lines.push_back(std::move(line));
  }
  if (lines.size() > kTailLines) lines.erase(lines.begin(), lines.end() - kTailLines);
  return lines;
}

}  // namespace

std::string describe_exit(const protocol::Exit& exit) {
  const std::string how = exit.signal == 0 ? sformat("exited with code {}", exit.code)
                                           : "was killed by " + protocol::signal_name(exit.signal);
  if (exit.out_of_memory) return how + " (out of memory)";
  const bool name_says_it = exit.signal == 0 || exit.signal == SIGKILL || exit.signal == SIGTERM;
  return name_says_it ? how : sformat("{} ({})", how, ::strsignal(exit.signal));
}

std::string last_words(const protocol::Exit& exit) {
  std::string text;
  for (const std::string& line : last_lines(exit.stderr_tail)) text += "\n    " + line;
  return text.empty() ? "" : "\n  Its last lines of stderr:" + text;
}

std::string rank_list(const std::set<int>& ranks) {
  std::vector<std::string> numbers;
  numbers.reserve(ranks.size());
  for (const int rank : ranks) numbers.push_back(std::to_string(rank));
  return sformat("{} {}", ranks.size() == 1 ? "rank" : "ranks", short_list(numbers, 8));
}

}  // namespace hvdrun::launcher
