#include "cli/render/stacks_text.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/format.h"
#include "base/text.h"
#include "cli/render/rank_text.h"

namespace hvdrun::cli {
namespace {

using launcher::frames_text;
using launcher::RankRow;
using protocol::Frame;

constexpr size_t kMostSideLines = 8;

/// Ranks that are at the same place.
struct RankGroup {
  std::vector<int> ranks;
  bool straggles = false;
  bool is_unusual = false;  ///< Stopped, holding the GIL, or on a host that does not answer.
  bool has_exited = false;
};

std::string condition_text(const RankRow& row) {
  if (row.stage == RankRow::Stage::kExited) return "exited";
  if (!row.snapshot) return "no answer from the host";
  const protocol::RankSnapshot& snapshot = *row.snapshot;
  if (snapshot.is_python) return condition_of(snapshot);
  const std::string& channel = snapshot.wait_channel;
  return printable(sformat("{}, not Python, {}{}", snapshot.command, state_text(snapshot.state),
                           channel.empty() ? "" : " in " + channel));
}

std::string main_stack_text(const RankRow& row, bool whole) {
  if (!row.snapshot || !row.snapshot->is_python) return "";
  if (!row.snapshot->threads.empty()) {
    return frames_text(row.snapshot->threads.front().frames, "  ", whole);
  }
  return sformat("  no stack: {}\n", printable(row.snapshot->why_no_stack));
}

std::string side_stack_text(const std::string& title, const std::vector<Frame>& frames,
                            bool whole) {
  const std::string line = "  " + printable(title);
  if (frames.empty()) return line + "\n";
  if (whole) return sformat("{}:\n{}", line, frames_text(frames, "    ", true));
  return sformat("{}: {}\n", line, frame_text(*place_of(frames), false));
}

/// The other threads of a rank, and the processes that it has started.
std::string side_stacks_text(int rank, const protocol::RankSnapshot& snapshot, bool whole) {
  std::vector<std::string> entries;
  for (size_t i = 1; i < snapshot.threads.size(); ++i) {
    const auto& [name, frames] = snapshot.threads[i];
    entries.push_back(side_stack_text(sformat("thread {} of rank {}", name, rank), frames, whole));
  }
  for (const protocol::ChildSnapshot& child : snapshot.children) {
    entries.push_back(side_stack_text(sformat("child {} of rank {} ({}, {})", child.pid, rank,
                                              child.command, state_text(child.state)),
                                      child.frames, whole));
  }
  if (!whole && entries.size() > kMostSideLines) {
    const size_t hidden = entries.size() - kMostSideLines;
    entries.resize(kMostSideLines);
    entries.push_back(sformat("  and {} more; --all lists them\n", hidden));
  }
  return join(entries, "");
}

std::string members_text(const launcher::JobStatus& job, const std::vector<int>& ranks,
                         bool whole) {
  return launcher::ranks_text(ranks, [&](int rank) { return job.ranks[rank].host; }, whole);
}

std::vector<RankGroup> group_ranks(const launcher::JobStatus& job) {
  const std::vector<int> stragglers = launcher::stragglers_of(job);
  std::map<std::string, RankGroup> by_place;
  for (int rank = 0; rank < std::ssize(job.ranks); ++rank) {
    const RankRow& row = job.ranks[rank];
    RankGroup& group = by_place[condition_text(row) + "\n" + main_stack_text(row, true)];
    group.ranks.push_back(rank);
    group.straggles |= std::ranges::binary_search(stragglers, rank);
    group.has_exited = row.stage == RankRow::Stage::kExited;
    group.is_unusual = row.snapshot ? !condition_of(*row.snapshot).empty() : !group.has_exited;
  }
  std::vector<RankGroup> groups;
  groups.reserve(by_place.size());
  for (auto& [place, group] : by_place) groups.push_back(std::move(group));
  std::ranges::sort(groups, {}, [](const RankGroup& group) {
    return std::tuple(!group.straggles, !group.is_unusual, group.ranks.size(), group.ranks.front());
  });
  return groups;
}

}  // namespace

std::string stacks_text(const launcher::JobStatus& job, bool whole) {
  std::string text = job_heading(job);
  for (const RankGroup& group : group_ranks(job)) {
    const RankRow& first = job.ranks[group.ranks.front()];
    std::vector<std::string> notes;
    if (std::string condition = condition_text(first); !condition.empty()) {
      notes.push_back(std::move(condition));
    }
    if (group.straggles) notes.emplace_back("keeping the others waiting");
    text += sformat("\n{}{}{}\n{}", members_text(job, group.ranks, whole),
                    notes.empty() ? "" : ": ", join(notes, ", "), main_stack_text(first, whole));
    for (const int rank : group.ranks) {
      const auto& snapshot = job.ranks[rank].snapshot;
      if (snapshot) text += side_stacks_text(rank, *snapshot, whole);
      if (!whole) break;
    }
  }
  return text;
}

}  // namespace hvdrun::cli
