#include "launcher/agent/inspection/rank_inspector.h"

#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "device_probe/system_files.h"
#include "launcher/agent/hook/signal_dump.h"
#include "launcher/agent/inspection/rank_inspection.h"

namespace hvdrun::agent {

struct RankInspector::Question {
  explicit Question(EventLoop& loop) : deadline(loop) {}

  std::vector<std::pair<RunningRank, std::unique_ptr<RankInspection>>> ranks;
  TimePoint asked = Clock::now();
  Timer deadline;
};

RankInspector::RankInspector(EventLoop& loop, std::string socket_folder, Send send)
    : loop_(loop), socket_folder_(std::move(socket_folder)), send_(std::move(send)) {}

RankInspector::~RankInspector() = default;

void RankInspector::inspect(const protocol::Inspect& request,
                            const std::vector<RunningRank>& ranks) {
  const uint64_t number = request.question;
  Question& question = *(questions_[number] = std::make_unique<Question>(loop_));
  question.deadline.after(protocol::kInspectionTime, [this, number] { answer(number); });

  const std::vector<ProcessEntry> all = own_processes(request.thorough);
  std::erase_if(evidence_, [&](const auto& known) {
    return std::ranges::find(all, known.first, &ProcessEntry::pid) == all.end();
  });
  for (const RunningRank& rank : ranks) {
    std::vector<RankProcess> processes;
    for (const ProcessEntry& entry : processes_of_rank(all, rank.pid)) {
      const auto offer = read_signal_offer(socket_folder_, entry.pid);
      auto figures =
          read_process_figures(entry.pid, offer ? std::optional(offer->hook_thread) : std::nullopt);
      if (!figures) continue;
      // A process that has outlived its parent may come before the one that the agent started.
      const auto place = entry.pid == rank.pid ? processes.begin() : processes.end();
      processes.insert(place, {std::move(*figures), evidence_[entry.pid]});
    }
    if (processes.empty()) continue;
    question.ranks.emplace_back(rank, std::make_unique<RankInspection>(
                                          loop_, std::move(processes),
                                          RankInspection::Options{socket_folder_, request.thorough},
                                          [this, number] { answer_if_complete(number); }));
  }
  answer_if_complete(number);
}

std::vector<ProcessEntry> RankInspector::own_processes(bool afresh) {
  std::vector<ProcessEntry> candidates;
  std::set<pid_t> present;
  for (const std::string& name : device_probe::SystemFiles().list("/proc")) {
    const auto pid = static_cast<pid_t>(parse_integer(name).value_or(0));
    if (pid == 0) continue;
    present.insert(pid);
    if (!afresh && unrelated_pids_.contains(pid)) continue;
    if (const auto entry = find_process(pid)) candidates.push_back(*entry);
  }
  std::vector<ProcessEntry> own = descendants_among(candidates, ::getpid());
  for (const ProcessEntry& entry : own) present.erase(entry.pid);
  unrelated_pids_ = std::move(present);
  return own;
}

void RankInspector::answer_if_complete(uint64_t number) {
  const auto is_complete = [](const auto& rank) { return rank.second->complete(); };
  if (std::ranges::all_of(questions_.at(number)->ranks, is_complete)) answer(number);
}

void RankInspector::answer(uint64_t number) {
  const std::unique_ptr<Question> question = std::move(questions_.extract(number).mapped());
  std::vector<protocol::RankSnapshot> snapshots;
  for (const auto& [rank, inspection] : question->ranks) {
    protocol::RankSnapshot& snapshot = snapshots.emplace_back(inspection->snapshot());
    snapshot.process = rank.index;
    // These times go with the figures from /proc, which were read when the question came.
    snapshot.running_seconds = to_seconds(question->asked - rank.started);
    if (rank.last_output) {
      snapshot.seconds_since_output = to_seconds(question->asked - *rank.last_output);
    }
    for (const RankProcess& process : inspection->processes()) {
      evidence_[process.figures.pid] = process.evidence;
    }
  }
  send_(protocol::Inspected{number, std::move(snapshots)});
}

}  // namespace hvdrun::agent
