#include "launcher/job/exit_text.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <utility>

#include "base/format.h"
#include "base/plain_text.h"
#include "base/text.h"
#include "launcher/job/error_file.h"
#include "launcher/protocol/signal_name.h"

namespace hvdrun::launcher {
namespace {

constexpr size_t kTailLines = 10;
constexpr size_t kRecordedLines = 30;
constexpr size_t kLineBytes = 400;

using Lines = std::vector<std::string>;

/// The lines as a terminal would show them: a progress bar keeps only its last state.
Lines visible_lines(const std::string& text) {
  Lines lines;
  for (std::string line : split_at(text, '\n')) {
    line.erase(line.find_last_not_of("\r ") + 1);
    line.erase(0, line.rfind('\r') + 1);
    line = plain_text(line);
    if (!line.empty()) lines.push_back(std::move(line));
  }
  return lines;
}

/// The last `limit` lines under a heading. Empty if there are no lines.
std::string section(std::string_view heading, Lines lines, size_t limit) {
  if (lines.size() > limit) lines.erase(lines.begin(), lines.end() - static_cast<int>(limit));
  std::string text;
  for (std::string& line : lines) {
    if (line.size() > kLineBytes) {
      size_t end = kLineBytes;
      while (end > kLineBytes - 4 && (line[end] & 0xC0) == 0x80) --end;  // Not inside a character.
      line = line.substr(0, end) + "...";
    }
    text += "\n    " + line;
  }
  return text.empty() ? "" : sformat("\n  {}:{}", heading, text);
}

/// The lines of stderr after Python's own print of the recorded error, or all lines if Python did
/// not print it.
Lines lines_after(Lines printed, const Lines& recorded) {
  // PyTorch puts "[rank0]: " before each line, and the tail of stderr may begin within a line.
  const auto found = std::find_if(printed.rbegin(), printed.rend(), [&](const std::string& line) {
    return line.ends_with(recorded.back()) ||
           (&line == &printed.front() && recorded.back().ends_with(line));
  });
  printed.erase(printed.begin(), found.base());
  return printed;
}

/// The message of an uncaught C++ exception, such as a CUDA error or a timeout in NCCL's watchdog.
/// A long native stack usually follows it. Empty if the last lines of stderr already show it.
Lines uncaught_exception(const Lines& printed) {
  constexpr std::string_view kMark = "what():  ";
  const auto found = std::find_if(printed.rbegin(), printed.rend(), [&](const std::string& line) {
    return trim(line).starts_with(kMark);
  });
  if (found == printed.rend() || std::cmp_less(found - printed.rbegin(), kTailLines)) return {};
  return {std::string(trim(*found).substr(kMark.size()))};
}

}  // namespace

std::string describe_exit(const protocol::Exit& exit) {
  const std::string how = exit.signal == 0 ? sformat("exited with code {}", exit.code)
                                           : "was killed by " + protocol::signal_name(exit.signal);
  if (exit.out_of_memory) return how + " (out of memory)";
  const bool name_says_it = exit.signal == 0 || exit.signal == SIGKILL || exit.signal == SIGTERM;
  return name_says_it ? how : sformat("{} ({})", how, ::strsignal(exit.signal));
}

std::string error_excerpt(const protocol::Exit& exit) {
  Lines printed = visible_lines(exit.stderr_tail);
  const Lines recorded = visible_lines(recorded_text(exit.recorded_error));
  if (!recorded.empty()) printed = lines_after(std::move(printed), recorded);
  const Lines exception = exit.signal == SIGABRT ? uncaught_exception(printed) : Lines();
  return section("The error that it recorded", recorded, kRecordedLines) +
         section("The C++ exception that aborted it", exception, 1) +
         section("Its last lines of stderr", std::move(printed), kTailLines);
}

std::string rank_list(const std::set<int>& ranks) {
  std::vector<std::string> numbers;
  numbers.reserve(ranks.size());
  for (const int rank : ranks) numbers.push_back(std::to_string(rank));
  return sformat("{} {}", ranks.size() == 1 ? "rank" : "ranks", short_list(numbers, 8));
}

}  // namespace hvdrun::launcher
