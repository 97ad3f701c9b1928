#include "launcher/agent/processes/rank_stop.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "launcher/agent/processes/recipients.h"

namespace hvdrun::agent {
namespace {

// After a program has exited, tee or `conda run` needs a moment to pass on its last output.
constexpr auto kTimeToEndUnasked = std::chrono::seconds(1);

}  // namespace

void RankStop::pause_shells(const std::vector<ProcessEntry>& all) {
  for (const pid_t shell : wrapper_shells(processes_of_rank(all, leader_), signal_)) pause(shell);
}

void RankStop::pause(pid_t wrapper) {
  ::kill(wrapper, SIGSTOP);
  paused_.insert(wrapper);
}

void RankStop::assume_signalled(const std::vector<ProcessEntry>& all) {
  first_round_ = false;
  for (const ProcessEntry& entry : processes_of_rank(all, leader_)) awaited_.push_back(entry.pid);
  signalled_.insert(awaited_.begin(), awaited_.end());
}

bool RankStop::waiting() const {
  return std::ranges::any_of(awaited_, [](pid_t pid) {
    const auto entry = find_process(pid);
    return entry && !entry->ended;
  });
}

void RankStop::advance(const std::vector<ProcessEntry>& all, TimePoint now) {
  // Use the list rather than waiting(): a process may have ended since the list was made.
  const std::vector<ProcessEntry> rank = processes_of_rank(all, leader_, known_);
  known_.clear();
  for (const ProcessEntry& entry : rank) known_.insert(entry.pid);
  done_ = rank.empty();
  std::erase_if(awaited_, [this](pid_t pid) { return !known_.contains(pid); });
  if (done_ || !awaited_.empty()) return;

  if (!first_round_ && !std::ranges::includes(paused_, known_)) {
    if (!next_round_) next_round_ = now + kTimeToEndUnasked;
    if (now < *next_round_) return;
  }
  signal_recipients(rank);
  first_round_ = false;
  next_round_.reset();
}

void RankStop::signal_recipients(const std::vector<ProcessEntry>& rank) {
  std::vector<ProcessEntry> untold = rank;
  std::erase_if(untold, [this](const ProcessEntry& each) { return signalled_.contains(each.pid); });
  if (untold.empty()) return awaited_.assign(known_.begin(), known_.end());

  const Recipients recipients = recipients_of_stop(untold, signal_);
  std::set<pid_t> targets(recipients.processes.begin(), recipients.processes.end());
  // A wrapper that retries has started the program again by now, and must not go on doing so.
  for (const pid_t wrapper : std::exchange(busy_wrappers_, recipients.busy_wrappers)) {
    if (known_.contains(wrapper) && !signalled_.contains(wrapper)) targets.insert(wrapper);
  }
  const std::set<pid_t> was_paused = first_round_ ? std::exchange(paused_, {}) : paused_;
  for (const pid_t wrapper : recipients.idle_wrappers) pause(wrapper);
  // A target may be waiting for a suspended wrapper below it, and would then never end.
  std::set<pid_t> subtrees = targets;
  for (const ProcessEntry& entry : rank) {  // Parents come first.
    if (!subtrees.contains(entry.parent)) continue;
    subtrees.insert(entry.pid);
    if (paused_.contains(entry.pid)) targets.insert(entry.pid);
  }

  for (const pid_t pid : targets) {
    // After SIGINT, bash goes on with its script if the program has handled the signal.
    const bool waiting_shell = paused_.erase(pid) > 0 && is_shell(pid);
    // A shell makes background commands ignore SIGINT and SIGQUIT, which is not their own choice.
    const bool deaf = ignores(pid, signal_) && (!first_round_ || ignores(pid, SIGQUIT));
    const int signal = waiting_shell || deaf ? SIGTERM : signal_;
    // A helper that ignores the signal, such as Python's resource tracker, may wait for the others.
    if (first_round_ || !ignores(pid, signal)) awaited_.push_back(pid);
    signalled_.insert(pid);
    ::kill(pid, signal);
  }
  // The job may have been suspended, too.
  for (const ProcessEntry& entry : rank) {
    if (paused_.contains(entry.pid)) continue;
    if (entry.suspended || was_paused.contains(entry.pid)) ::kill(entry.pid, SIGCONT);
  }
}

}  // namespace hvdrun::agent
