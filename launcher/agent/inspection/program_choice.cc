#include "launcher/agent/inspection/program_choice.h"

#include <algorithm>
#include <set>

namespace hvdrun::agent {
namespace {

bool waits_for_child(const RankProcess& process) {
  return process.figures.is_shell || process.in_subprocess_call ||
         process.figures.wait_channel == "do_wait";
}

/// The process that the one at `at` only wraps, if any.
std::optional<size_t> wrapped_by(const std::vector<RankProcess>& processes, size_t at) {
  const RankProcess& process = processes[at];
  if (process.figures.is_python && !waits_for_child(process)) return std::nullopt;
  const std::vector<size_t> below = descendants_in(processes, at);
  for (const size_t other : below) {
    const ProcessFigures& figures = processes[other].figures;
    if (figures.is_python && !figures.is_fork) return other;
  }
  // The line on which a Python script waits says more than the state of the tool that it runs.
  if (process.figures.is_python || !waits_for_child(process) || below.empty()) return std::nullopt;
  return below.front();
}

}  // namespace

size_t choose_program(const std::vector<RankProcess>& processes) {
  const auto likeliest = std::ranges::max_element(processes, {}, &RankProcess::evidence);
  if (likeliest->evidence != Evidence::kNone) return likeliest - processes.begin();
  size_t at = 0;
  while (const auto inner = wrapped_by(processes, at)) at = *inner;
  return at;
}

std::vector<size_t> descendants_in(const std::vector<RankProcess>& processes, size_t ancestor) {
  std::set<pid_t> family{processes[ancestor].figures.pid};
  std::vector<size_t> found;
  for (size_t at = ancestor + 1; at < processes.size(); ++at) {
    if (!family.contains(processes[at].figures.parent)) continue;
    family.insert(processes[at].figures.pid);
    found.push_back(at);
  }
  return found;
}

}  // namespace hvdrun::agent
