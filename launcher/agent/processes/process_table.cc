#include "launcher/agent/processes/process_table.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "launcher/agent/processes/descendants.h"

namespace hvdrun::agent {
namespace {

// A process that is stuck in a driver or on a file server does not die, even of SIGKILL.
constexpr auto kKillPatience = std::chrono::seconds(10);
constexpr auto kKillInterval = std::chrono::milliseconds(50);

}  // namespace

ProcessTable::ProcessTable(EventLoop& loop, Send send,
                           std::function<void(std::vector<int>)> finished)
    : loop_(loop),
      send_(std::move(send)),
      finished_(std::move(finished)),
      timer_(loop),
      children_(loop, {SIGCHLD}, [this](int) { reap(); }) {}

void ProcessTable::start(const protocol::Spawn& request, SpawnOptions options) {
  if (phase_ != Phase::kRunning) return;
  auto process = std::make_unique<Process>(loop_, request, std::move(options), send_);
  processes_[request.id] = std::move(process);
}

void ProcessTable::add_credit(protocol::ProcessId id, int64_t bytes) {
  if (phase_ == Phase::kFinished) return;
  if (const auto it = processes_.find(id); it != processes_.end()) it->second->add_credit(bytes);
}

void ProcessTable::give_input(const std::string& bytes) {
  for (auto& [id, process] : processes_) process->give_input(bytes);
}

void ProcessTable::signal_ranks(int signal) {
  for (auto& [id, process] : processes_) {
    if (id.is_rank()) process->signal(signal);
  }
}

void ProcessTable::kill(protocol::ProcessId id) {
  if (const auto it = processes_.find(id); it != processes_.end()) it->second->stop(SIGKILL);
}

void ProcessTable::discard_output() {
  for (auto& [id, process] : processes_) process->add_credit(int64_t{1} << 60);
}

void ProcessTable::stop(int signal, Duration grace) {
  const auto kill = [this] { kill_all(Clock::now() + kKillPatience); };
  if (signal == SIGKILL && phase_ < Phase::kKilling) return kill();
  if (phase_ < Phase::kKilling && Clock::now() + grace > deadline_) {
    deadline_ = Clock::now() + grace;
    timer_.after(grace, kill);
  }
  if (phase_ != Phase::kRunning) return;
  reap();  // Whoever has ended already did not end because of this.
  phase_ = Phase::kStoppingRanks;
  for (auto& [id, process] : processes_) {
    if (!id.is_rank() || !process->running()) continue;
    process->stop(signal);
    if (signal == SIGTERM) terminated_groups_.insert(process->pid());
  }
  reap();
}

void ProcessTable::release_helpers() {
  helpers_released_ = true;
  reap();
}

void ProcessTable::reap() {
  int status = 0;
  pid_t pid = 0;
  while ((pid = ::waitpid(-1, &status, WNOHANG)) > 0) {
    for (auto& [id, process] : processes_) {
      if (!process->running() || process->pid() != pid) continue;
      if (sweeps_ && status != 0 && phase_ == Phase::kRunning) ::kill(-pid, SIGKILL);
      process->reaped(status);
    }
  }
  if (phase_ == Phase::kRunning || phase_ == Phase::kFinished) return;
  if (pid < 0) return finish();
  const bool ranks_left = std::any_of(processes_.begin(), processes_.end(), [&](const auto& entry) {
    return (entry.first.is_rank() || !helpers_released_) && entry.second->running();
  });
  if (phase_ == Phase::kStoppingRanks && !ranks_left) stop_the_rest();
}

void ProcessTable::stop_the_rest() {
  phase_ = Phase::kStoppingTheRest;
  for (auto& [id, process] : processes_) {
    if (!process->running()) continue;
    process->stop(SIGTERM);
    terminated_groups_.insert(process->pid());
  }
  for (const ProcessEntry& entry : descendants_of(::getpid())) {
    // A second SIGTERM would cut short the clean-up that the first one began.
    if (terminated_groups_.contains(entry.group)) continue;
    ::kill(entry.pid, SIGTERM);
    ::kill(entry.pid, SIGCONT);
  }
}

void ProcessTable::kill_all(TimePoint give_up) {
  phase_ = Phase::kKilling;
  for (auto& [id, process] : processes_) process->stop(SIGKILL);
  signal_descendants(SIGKILL);
  if (Clock::now() >= give_up) return finish();
  // One pass can miss a process that was forked during it.
  timer_.after(kKillInterval, [this, give_up] { kill_all(give_up); });
  reap();
}

void ProcessTable::finish() {
  std::vector<int> survivors;
  if (phase_ == Phase::kKilling) {
    for (const ProcessEntry& entry : descendants_of(::getpid())) survivors.push_back(entry.pid);
  }
  phase_ = Phase::kFinished;
  timer_.cancel();
  for (auto& [id, process] : processes_) process->drain();
  finished_(std::move(survivors));
}

}  // namespace hvdrun::agent
