#include "launcher/agent/processes/process_table.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "launcher/agent/processes/descendants.h"
#include "launcher/agent/processes/recipients.h"

namespace hvdrun::agent {
namespace {

// A process that is stuck in a driver or on a file server does not die, even of SIGKILL.
constexpr auto kKillWaitLimit = std::chrono::seconds(10);
constexpr auto kKillInterval = std::chrono::milliseconds(50);
// The end of a process that is not the agent's own child raises no SIGCHLD here.
constexpr auto kPollInterval = std::chrono::milliseconds(20);

void kill_processes_of(pid_t leader) {
  const std::vector<ProcessEntry> found = processes_of_rank(descendants_of(::getpid()), leader);
  ::kill(-leader, SIGKILL);
  for (const ProcessEntry& entry : found) ::kill(entry.pid, SIGKILL);
}

}  // namespace

ProcessTable::ProcessTable(EventLoop& loop, Send send,
                           std::function<void(std::vector<int>)> finished)
    : loop_(loop),
      send_(std::move(send)),
      finished_(std::move(finished)),
      poll_(loop),
      timer_(loop),
      children_(loop, {SIGCHLD}, [this](int) { reap(); }) {}

void ProcessTable::start(const protocol::Spawn& request, const SpawnOptions& options) {
  if (phase_ != Phase::kRunning) return;
  adopt(request, options, spawn_piped(options, request.takes_input));
}

void ProcessTable::adopt(const protocol::Spawn& request, const SpawnOptions& options,
                         PipedChild child) {
  // The previous attempt's ReleaseHelpers may have arrived after that attempt was over.
  if (!request.id.is_rank()) helpers_released_ = false;
  auto process = std::make_unique<Process>(loop_, request, options, std::move(child), send_);
  processes_[request.id] = std::move(process);
}

std::vector<RunningRank> ProcessTable::ranks() const {
  std::vector<RunningRank> ranks;
  for (const auto& [id, process] : processes_) {
    if (!id.is_rank() || !(process->running() || stops_.contains(id))) continue;
    ranks.push_back({id.index, process->pid(), process->started(), process->last_output()});
  }
  return ranks;
}

bool ProcessTable::take_back(pid_t child) {
  const auto entry = find_process(child);
  return entry && !entry->ended && set_aside_.erase(child) > 0;
}

void ProcessTable::discard(pid_t child) {
  if (set_aside_.erase(child) > 0) kill_processes_of(child);
}

std::vector<ProcessEntry> ProcessTable::own_descendants() const {
  std::set<pid_t> left_out = set_aside_;
  std::vector<ProcessEntry> found;
  for (const ProcessEntry& entry : descendants_of(::getpid())) {  // Parents come first.
    if (set_aside_.contains(entry.pid) || set_aside_.contains(entry.session) ||
        left_out.contains(entry.parent)) {
      left_out.insert(entry.pid);
    } else {
      found.push_back(entry);
    }
  }
  return found;
}

void ProcessTable::add_credit(protocol::ProcessId id, int64_t bytes) {
  if (phase_ == Phase::kFinished) return;
  if (const auto it = processes_.find(id); it != processes_.end()) it->second->add_credit(bytes);
}

void ProcessTable::drain_output(protocol::ProcessId id) {
  if (phase_ == Phase::kFinished) return;
  if (const auto it = processes_.find(id); it != processes_.end()) it->second->drain();
}

void ProcessTable::give_input(const std::string& bytes) {
  for (auto& [id, process] : processes_) process->give_input(bytes);
}

void ProcessTable::warn_ranks(int signal) {
  const std::vector<ProcessEntry> all = own_descendants();
  for (auto& [id, process] : processes_) {
    if (!id.is_rank() || !(process->running() || stops_.contains(id))) continue;
    for (const pid_t pid : recipients_of_warning(processes_of_rank(all, process->pid()), signal)) {
      ::kill(pid, signal);
    }
  }
}

void ProcessTable::kill(protocol::ProcessId id) {
  const auto found = processes_.find(id);
  if (found == processes_.end() || !found->second->running()) return;
  found->second->mark_stopped();
  kill_processes_of(found->second->pid());
}

void ProcessTable::discard_output() {
  for (auto& [id, process] : processes_) process->add_credit(int64_t{1} << 60);
}

void ProcessTable::stop(int signal, Duration grace) {
  const auto kill = [this] { kill_all(Clock::now() + kKillWaitLimit); };
  if (signal == SIGKILL && phase_ < Phase::kKilling) return kill();
  if (phase_ < Phase::kKilling && Clock::now() + grace > deadline_) {
    deadline_ = Clock::now() + grace;
    timer_.after(grace, kill);
  }
  if (phase_ != Phase::kRunning) return;
  reap();  // A process that has already exited must not be marked as stopped.
  phase_ = Phase::kStoppingRanks;
  std::optional<std::vector<ProcessEntry>> all;
  for (auto& [id, process] : processes_) {
    if (!id.is_rank() || !process->running() || stops_.contains(id)) continue;
    if (!all) all = own_descendants();
    process->mark_stopped();
    stops_.try_emplace(id, process->pid(), signal).first->second.pause_shells(*all);
  }
  reap();
}

void ProcessTable::assume_terminated() {
  if (phase_ != Phase::kRunning) return;
  const std::vector<ProcessEntry> all = own_descendants();
  for (auto& [id, process] : processes_) {
    if (!id.is_rank()) continue;
    process->mark_stopped();
    stops_.try_emplace(id, process->pid(), SIGTERM).first->second.assume_signalled(all);
  }
  reap();
}

void ProcessTable::release_helpers() {
  helpers_released_ = true;
  reap();
}

void ProcessTable::reset() {
  processes_.clear();
  phase_ = Phase::kRunning;
  deadline_ = {};
}

void ProcessTable::reap() {
  int status = 0;
  pid_t pid = 0;
  while ((pid = ::waitpid(-1, &status, WNOHANG)) > 0) {
    set_aside_.erase(pid);
    for (auto& [id, process] : processes_) {
      if (!process->running() || process->pid() != pid) continue;
      if (sweeps_ && status != 0 && !process->told_to_stop()) kill_processes_of(pid);
      process->reaped(status);
      if (!stops_.contains(id)) process->report_exit();
    }
  }
  advance_stops();
  if (phase_ == Phase::kRunning || phase_ == Phase::kFinished) return;
  if (pid < 0 || (!set_aside_.empty() && own_descendants().empty())) return finish();
  const bool must_wait = std::ranges::any_of(processes_, [&](const auto& entry) {
    return (entry.first.is_rank() || !helpers_released_) && entry.second->running();
  });
  if (phase_ == Phase::kStoppingRanks && stops_.empty() && !must_wait) stop_the_rest();
}

void ProcessTable::advance_stops() {
  std::optional<std::vector<ProcessEntry>> all;
  for (auto& [id, stop] : stops_) {
    if (stop.waiting()) continue;
    if (!all) all = own_descendants();
    stop.advance(*all, Clock::now());
    if (stop.done()) processes_.at(id)->report_exit();
  }
  std::erase_if(stops_, [](const auto& entry) { return entry.second.done(); });
  if (!stops_.empty()) poll_.after(kPollInterval, [this] { reap(); });
}

void ProcessTable::stop_the_rest() {
  phase_ = Phase::kStoppingTheRest;
  for (auto& [id, process] : processes_) process->mark_stopped();
  for (const ProcessEntry& entry : own_descendants()) {
    ::kill(entry.pid, SIGTERM);
    ::kill(entry.pid, SIGCONT);
  }
}

void ProcessTable::kill_all(TimePoint give_up) {
  phase_ = Phase::kKilling;
  for (auto& [id, process] : processes_) process->mark_stopped();
  for (const ProcessEntry& entry : own_descendants()) ::kill(entry.pid, SIGKILL);
  if (Clock::now() >= give_up) return finish();
  // One pass can miss a process that was forked during it.
  timer_.after(kKillInterval, [this, give_up] { kill_all(give_up); });
  reap();
}

void ProcessTable::finish() {
  std::vector<int> survivors;
  if (phase_ == Phase::kKilling) {
    for (const ProcessEntry& entry : own_descendants()) survivors.push_back(entry.pid);
  }
  phase_ = Phase::kFinished;
  timer_.cancel();
  poll_.cancel();
  stops_.clear();
  for (auto& [id, process] : processes_) {
    process->drain();
    process->report_exit();
  }
  finished_(std::move(survivors));
}

}  // namespace hvdrun::agent
