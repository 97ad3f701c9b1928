#include "launcher/agent/inspection/rank_inspection.h"

#include <algorithm>

#include "base/format.h"
#include "launcher/agent/inspection/tcp_connections.h"

namespace hvdrun::agent {
namespace {

// A hook answers within milliseconds if it can. After this long, py-spy starts beside it.
constexpr auto kHookWaitLimit = std::chrono::milliseconds(200);
// These bound the descriptors and processes that one rank can cost the agent.
constexpr size_t kMostHookCalls = 8;
constexpr size_t kMostChildrenRead = 4;
constexpr size_t kMostChildrenListed = 64;

bool is_in_subprocess_call(const std::vector<protocol::ThreadStack>& threads) {
  if (threads.empty()) return false;
  return std::ranges::any_of(threads.front().frames, [](const protocol::Frame& frame) {
    return frame.in_library && frame.file.ends_with("/subprocess.py");
  });
}

}  // namespace

RankInspection::RankInspection(EventLoop& loop, std::vector<RankProcess> processes, Options options,
                               EventLoop::Callback changed)
    : processes_(std::move(processes)),
      options_(std::move(options)),
      changed_(std::move(changed)),
      wait_limit_(loop) {
  sources_.reserve(processes_.size());
  for (const RankProcess& process : processes_) {
    sources_.emplace_back(loop, options_.socket_folder, process.figures, [this] { on_change(); });
  }
  ask_hooks();
  read_silent_processes();
  wait_limit_.after(kHookWaitLimit, [this] {
    hooks_are_late_ = true;
    on_change();
  });
}

void RankInspection::ask_hooks() {
  const size_t likely = choose_program(processes_);
  const bool is_certain = processes_[likely].evidence == Evidence::kDistributed;
  size_t calls = 0;
  for (size_t at = 0; at < processes_.size(); ++at) {
    if (at != likely && (calls >= kMostHookCalls || (is_certain && !options_.thorough))) continue;
    ProcessFigures& figures = processes_[at].figures;
    if (figures.is_fork || figures.is_shell || !sources_[at].ask_hook(options_.thorough)) continue;
    figures.is_python = true;  // Also if it is a program of another name that embeds Python.
    ++calls;
  }
}

void RankInspection::on_change() {
  note_answers();
  read_silent_processes();
  const EventLoop::Callback changed = changed_;
  changed();
}

void RankInspection::note_answers() {
  for (size_t at = 0; at < processes_.size(); ++at) {
    RankProcess& process = processes_[at];
    if (!sources_[at].hook_answered()) continue;
    sources_[at].keep_to_hook();
    const HookStacks& answer = *sources_[at].hook()->stacks();
    process.in_subprocess_call = is_in_subprocess_call(answer.threads);
    process.evidence = answer.distributed     ? Evidence::kDistributed
                       : answer.has_framework ? Evidence::kHasFramework
                                              : Evidence::kNone;
  }
}

void RankInspection::read_silent_processes() {
  if (!options_.thorough) return;
  const auto read_if_silent = [this](size_t at) {
    if (hooks_are_late_ || !sources_[at].awaits_hook()) sources_[at].read_without_hook();
  };
  const size_t program = choose_program(processes_);
  if (processes_[program].figures.is_python) read_if_silent(program);

  // Children come second, so that they take no time from the programs on a busy host.
  if (sources_[program].threads().empty()) return;
  size_t read = 0;
  for (const size_t at : descendants_in(processes_, program)) {
    if (!processes_[at].figures.is_python || sources_[at].hook_answered()) continue;
    if (read++ < kMostChildrenRead) read_if_silent(at);
  }
}

bool RankInspection::complete() const {
  const size_t program = choose_program(processes_);
  for (size_t at = 0; at < processes_.size(); ++at) {
    if (sources_[at].awaits_hook() && (at == program || !hooks_are_late_)) return false;
    if (sources_[at].awaits_other_source()) return false;
  }
  return true;
}

protocol::RankSnapshot RankInspection::snapshot() const {
  const size_t program = choose_program(processes_);
  const ProcessFigures& figures = processes_[program].figures;
  const StackSources& sources = sources_[program];
  protocol::RankSnapshot snapshot{.pid = figures.pid,
                                  .command = figures.command,
                                  .state = figures.state,
                                  .wait_channel = figures.wait_channel,
                                  .main_thread_cpu_seconds = figures.main_thread_cpu_seconds,
                                  .is_python = figures.is_python,
                                  .threads = sources.threads()};
  for (const RankProcess& process : processes_) {
    snapshot.cpu_seconds += process.figures.cpu_seconds;
    snapshot.resident_bytes += process.figures.resident_bytes;
    snapshot.io_bytes += process.figures.io_bytes;
  }
  if (sources.hook() || (figures.is_python && figures.is_stopped())) {
    snapshot.responsive = sources.hook_answered();
  }
  if (sources.hook()) snapshot.groups = sources.hook()->groups();
  if (!options_.thorough) return snapshot;

  if (figures.is_python && snapshot.threads.empty()) snapshot.why_no_stack = sources.why_no_stack();
  const auto [addresses, silent_peers] =
      read_tcp_connections(device_probe::SystemFiles(sformat("/proc/{}", figures.pid)));
  snapshot.addresses.assign(addresses.begin(), addresses.end());
  snapshot.silent_peers.assign(silent_peers.begin(), silent_peers.end());
  for (const size_t at : descendants_in(processes_, program)) {
    if (snapshot.children.size() == kMostChildrenListed) break;
    const ProcessFigures& child = processes_[at].figures;
    snapshot.children.push_back({child.pid, child.command, child.state});
    if (auto threads = sources_[at].threads(); !threads.empty()) {
      snapshot.children.back().frames = std::move(threads.front().frames);
    }
  }
  return snapshot;
}

}  // namespace hvdrun::agent
