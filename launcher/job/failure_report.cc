#include "launcher/job/failure_report.h"

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/format.h"
#include "base/text.h"
#include "device_probe/system_files.h"
#include "launcher/protocol/signal_name.h"
#include "launcher/spec/start_failure.h"

namespace hvdrun::launcher {
namespace {

using Kind = Incident::Kind;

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

std::string process_name(ProcessId id) {
  if (id.is_rank()) return sformat("rank {}", id.index);
  return id == kMpirun ? "mpirun" : "MPI's daemon";
}

std::string rank_list(const std::set<int>& ranks) {
  std::vector<std::string> numbers;
  numbers.reserve(ranks.size());
  for (const int rank : ranks) numbers.push_back(std::to_string(rank));
  return sformat("{} {}", ranks.size() == 1 ? "rank" : "ranks", short_list(numbers, 8));
}

std::string later_failures(const LifeCycle& life, const Incident& cause) {
  std::set<int> ranks;
  for (const Incident& other : life.incidents()) {
    if (&other == &cause || other.kind != Kind::kExit) continue;
    if (!other.exit.id.is_rank() || other.exit.stopped || other.ended_by_mpirun) continue;
    ranks.insert(other.exit.id.index);
  }
  return ranks.empty() ? "" : sformat("\n  Also failed: {}.", rank_list(ranks));
}

std::string signal_report(const LifeCycle& life, int signal) {
  std::string report = "stopped by " + protocol::signal_name(signal);
  if (life.killed().empty()) return report;
  return sformat("{}\n  Killed {}, still running; --grace-time sets how long ranks get.", report,
                 rank_list(life.killed()));
}

std::string exit_report(const LifeCycle& life, const Incident& cause, const Layout& layout) {
  std::string report =
      sformat("{} on {} {}", process_name(cause.exit.id), layout.hosts[cause.host].name,
              cause.ended_by_mpirun && cause.exit.signal == SIGIO
                  ? "was ended by MPI; another rank may have left without MPI_Finalize"
                  : describe_exit(cause.exit));
  return report + later_failures(life, cause) + last_words(cause.exit);
}

std::string host_report(const Incident& cause, const Layout& layout) {
  const JobHost& host = layout.hosts[cause.host];
  const int first = std::ranges::find(layout.plan, cause.host, &discovery::Placement::host)->rank;
  const std::string ranks = host.ranks == 1 ? sformat("rank {}", first)
                                            : sformat("ranks {}-{}", first, first + host.ranks - 1);
  return sformat("lost {} ({}): {}", host.name, ranks, cause.reason);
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

std::string survivors_warning(const std::string& host, const protocol::Finished& finished) {
  std::vector<std::string> pids;
  pids.reserve(finished.survivors.size());
  for (const int pid : finished.survivors) pids.push_back(std::to_string(pid));
  return sformat("warning: SIGKILL did not end these processes on {}: {}", host,
                 short_list(pids, 8));
}

Outcome outcome_of(const LifeCycle& life, const Layout& layout) {
  const Incident* cause = life.cause();
  if (!cause) return {};
  switch (cause->kind) {
    case Kind::kExit:
      return {cause->exit.status(), exit_report(life, *cause, layout), true};
    case Kind::kHostLost:
      return {kHostFailureStatus, host_report(*cause, layout), true};
    case Kind::kSignal:
      return {128 + cause->signal, signal_report(life, cause->signal)};
    case Kind::kOutputClosed:
      break;
  }
  return {128 + SIGPIPE};
}

}  // namespace hvdrun::launcher
