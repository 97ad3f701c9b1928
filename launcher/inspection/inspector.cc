#include "launcher/inspection/inspector.h"

namespace hvdrun::launcher {
namespace {

constexpr Duration kRoundTrip = std::chrono::milliseconds(400);

}  // namespace

void Inspector::inspect(Depth depth, std::function<void(Inspection)> done) {
  // Agents outlive an attempt, so a late answer must not fit a question of the next.
  static uint64_t last_number = 0;
  const uint64_t number = ++last_number;
  Question& question = questions_.try_emplace(number, loop_).first->second;
  question.done = std::move(done);
  for (const InspectedRank& rank : job_.ranks()) {
    if (rank.running) question.awaited_agents.insert(rank.agent);
  }
  for (const int agent : question.awaited_agents) {
    job_.send(agent, {number, depth == Depth::kThorough});
  }
  question.timer.after(
      question.awaited_agents.empty() ? Duration() : protocol::kInspectionTime + kRoundTrip,
      [this, number] { finish(number); });
}

void Inspector::receive(int agent, const protocol::Inspected& answer) {
  const auto found = questions_.find(answer.question);
  if (found == questions_.end() || found->second.awaited_agents.erase(agent) == 0) return;
  for (const protocol::RankSnapshot& snapshot : answer.snapshots) {
    found->second.snapshots[snapshot.process] = snapshot;
  }
  if (found->second.awaited_agents.empty()) finish(answer.question);
}

void Inspector::finish(uint64_t number) {
  const auto question = questions_.extract(number);
  auto& snapshots = question.mapped().snapshots;
  Inspection inspection = job_.ranks();
  for (InspectedRank& rank : inspection) {
    const auto found = snapshots.find(rank.process);
    if (rank.running && found != snapshots.end()) rank.snapshot = std::move(found->second);
  }
  question.mapped().done(std::move(inspection));
}

}  // namespace hvdrun::launcher
