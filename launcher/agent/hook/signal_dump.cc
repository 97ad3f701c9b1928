#include "launcher/agent/hook/signal_dump.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <set>
#include <utility>

#include "base/fd.h"
#include "base/format.h"
#include "base/text.h"
#include "device_probe/system_files.h"
#include "launcher/agent/hook/library_files.h"

namespace hvdrun::agent {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(30);
// A thread that waits for the GIL wakes every 5 ms, to ask the holder again.
constexpr int64_t kVainRequests = 30;

/// The number after `field` in a status file of /proc.
uint64_t status_field(const std::string& path, std::string_view field, int base) {
  const std::string status = read_file(path).value_or("");
  const size_t at = status.find(field);
  if (at == std::string::npos) return 0;
  return std::strtoull(status.c_str() + at + field.size(), nullptr, base);
}

void append_utf8(std::string& text, uint32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const int tail = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>((0xFF80 >> tail) | (code >> (6 * tail))));
  for (int i = tail - 1; i >= 0; --i) {
    text.push_back(static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F)));
  }
}

/// faulthandler writes what is not ASCII as \xe9, \u20ac or \U0001f600.
std::string unescaped(std::string_view escaped) {
  std::string text;
  while (!escaped.empty()) {
    const size_t digits = escaped.starts_with("\\x")   ? 2
                          : escaped.starts_with("\\u") ? 4
                          : escaped.starts_with("\\U") ? 8
                                                       : 0;
    const std::string number(digits > 0 ? escaped.substr(2, digits) : "");
    char* end = nullptr;
    const auto code = static_cast<uint32_t>(std::strtoul(number.c_str(), &end, 16));
    const bool is_escape = digits > 0 && end == number.c_str() + digits;
    if (is_escape) {
      append_utf8(text, code);
    } else {
      text += escaped.front();
    }
    escaped.remove_prefix(is_escape ? 2 + digits : 1);
  }
  return text;
}

/// From a line such as `  File "train.py", line 6 in main`.
std::optional<protocol::Frame> frame_in(std::string_view line) {
  constexpr std::string_view kBeforeFile = "  File \"";
  constexpr std::string_view kBeforeLine = "\", line ";
  constexpr std::string_view kBeforeFunction = " in ";
  if (!line.starts_with(kBeforeFile)) return std::nullopt;
  line.remove_prefix(kBeforeFile.size());
  const size_t file_end = line.rfind(kBeforeLine);
  const size_t line_end = line.find(kBeforeFunction, file_end);
  if (line_end == std::string_view::npos) return std::nullopt;
  const size_t line_start = file_end + kBeforeLine.size();
  const auto number = parse_integer(line.substr(line_start, line_end - line_start));
  const std::string file = unescaped(line.substr(0, file_end));
  return protocol::Frame{file, static_cast<int>(number.value_or(0)),
                         unescaped(line.substr(line_end + kBeforeFunction.size())),
                         is_library_file(file)};
}

}  // namespace

std::vector<protocol::ThreadStack> parse_faulthandler_dump(std::string_view text,
                                                           uint64_t main_thread) {
  constexpr std::string_view kHeading = "Thread 0x";
  std::vector<protocol::ThreadStack> threads{{"MainThread"}};
  std::set<uint64_t> seen;  // Two inspections at once leave two dumps.
  protocol::ThreadStack* current = nullptr;
  for (const std::string& line : split_copy(text, "\n")) {
    if (line.starts_with(' ')) {
      if (auto frame = frame_in(line); frame && current) current->frames.push_back(*frame);
      continue;
    }
    current = nullptr;
    if (!line.starts_with(kHeading)) continue;
    const uint64_t id = std::strtoull(line.c_str() + kHeading.size(), nullptr, 16);
    if (!seen.insert(id).second) continue;
    if (id != main_thread) threads.push_back({"unnamed"});
    current = id == main_thread ? &threads.front() : &threads.back();
  }
  if (threads.front().frames.empty()) return {};
  return threads;
}

std::optional<SignalOffer> read_signal_offer(const std::string& socket_folder, pid_t pid) {
  const std::vector<std::string> words = split_copy(
      device_probe::SystemFiles().link_name(sformat("{}/{}.signal", socket_folder, pid)), " ");
  if (words.size() != 4) return std::nullopt;
  const auto number = [&](size_t at) {
    return static_cast<int>(parse_integer(words[at]).value_or(0));
  };
  return SignalOffer{number(0), number(1), number(2), std::strtoull(words[3].c_str(), nullptr, 16)};
}

std::unique_ptr<SignalDump> SignalDump::start(EventLoop& loop, const std::string& socket_folder,
                                              pid_t pid, EventLoop::Callback ended) {
  const std::optional<SignalOffer> offer = read_signal_offer(socket_folder, pid);
  if (!offer) return nullptr;
  auto dump = std::make_unique<SignalDump>(loop);
  dump->pid_ = pid;
  dump->file_ = sformat("{}/{}.stacks", socket_folder, pid);
  dump->offer_ = *offer;
  if (!dump->is_safe_to_signal()) return nullptr;
  dump->ended_ = std::move(ended);
  dump->earlier_wake_ups_ = dump->hook_wake_ups();
  dump->wait_for_held_gil();
  return dump;
}

int64_t SignalDump::hook_wake_ups() const {
  const std::string path = sformat("/proc/{}/task/{}/status", pid_, offer_.hook_thread);
  return static_cast<int64_t>(status_field(path, "\nvoluntary_ctxt_switches:", 10));
}

bool SignalDump::is_safe_to_signal() const {
  if (offer_.signal < SIGRTMIN || offer_.signal > SIGRTMAX) return false;
  // Without a handler the signal would kill the process.
  const uint64_t handled = status_field(sformat("/proc/{}/status", pid_), "\nSigCgt:", 16);
  // If the program has closed the descriptor and reused its number, the dump would go to its file.
  const std::string open_file =
      device_probe::SystemFiles().link_name(sformat("/proc/{}/fd/{}", pid_, offer_.descriptor));
  return ((handled >> (offer_.signal - 1)) & 1) != 0 && file_.ends_with("/" + open_file);
}

void SignalDump::wait_for_held_gil() {
  timer_.after(kPollInterval, [this] {
    if (hook_wake_ups() < earlier_wake_ups_ + kVainRequests) return wait_for_held_gil();
    if (!is_safe_to_signal() || ::truncate(file_.c_str(), 0) != 0 ||
        ::syscall(SYS_tgkill, pid_, offer_.hook_thread, offer_.signal) != 0) {
      return end();
    }
    read_when_written("");
  });
}

void SignalDump::read_when_written(const std::string& seen) {
  timer_.after(kPollInterval, [this, seen] {
    const std::string text = read_file(file_).value_or("");
    // The main thread comes last, and nothing marks the end of the dump.
    if (text == seen && text.ends_with('\n')) {
      threads_ = parse_faulthandler_dump(text, offer_.main_thread);
    }
    threads_.empty() ? read_when_written(text) : end();
  });
}

void SignalDump::end() { std::exchange(ended_, nullptr)(); }

}  // namespace hvdrun::agent
