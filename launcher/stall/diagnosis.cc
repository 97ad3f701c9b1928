#include "launcher/stall/diagnosis.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/format.h"
#include "base/text.h"
#include "launcher/inspection/place_text.h"
#include "launcher/stall/silent_links.h"

namespace hvdrun::launcher::stall {
namespace {

using protocol::Collective;
using protocol::Frame;
using protocol::GroupProgress;
using protocol::RankSnapshot;
using State = RankHistory::State;

constexpr size_t kMostRankLines = 5;  // For those that wait, and again for those that do not.
constexpr size_t kMostOtherLines = 3;
constexpr size_t kMostStackLines = 12;

/// What is said of a rank, such as {"waits", "wait", " in barrier"}.
struct Statement {
  std::string singular;
  std::string plural;
  std::string rest;

  auto operator<=>(const Statement&) const = default;
};

Statement is(const std::string& rest) { return {"is", "are", " " + rest}; }

std::string name_of(const std::vector<int>& ranks, const Inspection& inspection) {
  return ranks_text(ranks, [&](int rank) { return inspection[rank].host; });
}

std::string sentence(const std::vector<int>& ranks, const Statement& statement,
                     const Inspection& inspection) {
  return sformat("{} {}{}", name_of(ranks, inspection),
                 ranks.size() == 1 ? statement.singular : statement.plural, statement.rest);
}

std::string at(const Frame* frame) { return frame ? ", at " + frame_text(*frame, true) : ""; }

/// "all_reduce (Float [64, 10])".
std::string call_text(const Collective& collective) {
  std::vector<std::string> inputs;
  for (size_t i = 0; i < collective.input_shapes.size(); ++i) {
    std::vector<std::string> extents;
    for (const int64_t extent : collective.input_shapes[i])
      extents.push_back(sformat("{}", extent));
    const bool has_type = i < collective.input_types.size();
    inputs.push_back(
        sformat("{}[{}]", has_type ? collective.input_types[i] + " " : "", join(extents, ", ")));
  }
  return printable(collective.operation +
                   (inputs.empty() ? "" : sformat(" ({})", short_list(inputs, 2))));
}

/// "collective 7", or "collective 7 of the group of ranks 0-1".
std::string position_text(const Collective& collective, const GroupProgress& group,
                          size_t job_size) {
  const bool is_whole_job = group.ranks.empty() || group.ranks.size() == job_size;
  return sformat("{} {}{}", collective.point_to_point ? "transfer" : "collective",
                 collective.sequence,
                 !is_whole_job       ? " of the group of ranks " + ranges_text(group.ranks)
                 : group.name != "0" ? " of group " + printable(group.name)
                                     : "");
}

Statement describe_wait(const RankSnapshot& snapshot, const Activity& activity, size_t job_size) {
  std::vector<std::string> calls;
  for (const GroupProgress& group : snapshot.groups) {
    const Collective* const open = oldest_unfinished(group);
    if (!open) continue;
    calls.push_back(sformat("{}, {}", call_text(*open), position_text(*open, group, job_size)));
  }
  if (calls.size() > kMostOtherLines) calls.resize(kMostOtherLines);
  if (calls.empty()) calls = {activity.call.empty() ? "a collective" : printable(activity.call)};
  return {"waits", "wait", sformat(" in {}{}", join(calls, " and "), at(place_of(snapshot)))};
}

Statement describe_own_activity(const RankSnapshot& snapshot, const RankHistory& history,
                                bool works) {
  if (history.state() == State::kStopped) {
    return is("stopped, as by SIGSTOP or a debugger");
  }
  const ActivityKind task = history.activity().task;
  if (task == ActivityKind::kCompiling) return is("compiling");
  if (task == ActivityKind::kSaving) return is("saving a file");
  if (task == ActivityKind::kImporting) return is("importing a module");
  if (task == ActivityKind::kLoadingData)
    return is(works ? "loading data" : "stuck in the data loader");
  if (task == ActivityKind::kExiting)
    return {"waits", "wait", " at exit for a thread or a process"};
  // Without a frame, the interpreter is shutting down and cannot answer for that reason.
  if (history.state() == State::kHoldsGil && place_of(snapshot)) {
    return {"holds", "hold", " the GIL"};
  }
  if (works) return is("working");
  return is(snapshot.state == 'D' ? "waiting for a disk or driver" : "idle");
}

/// Ranks of which the same is said share a line. Those of `odd` come first, and then the fewest.
std::vector<std::pair<Statement, std::vector<int>>> in_order(
    const std::map<Statement, std::vector<int>>& groups, const std::vector<int>& odd) {
  std::vector<std::pair<Statement, std::vector<int>>> lines(groups.begin(), groups.end());
  std::ranges::sort(lines, {}, [&](const auto& line) {
    const std::vector<int>& ranks = line.second;
    return std::tuple(!std::ranges::binary_search(odd, ranks.front()), ranks.size(), ranks.front());
  });
  return lines;
}

std::string variants_text(const Divergence& divergence, const Inspection& inspection) {
  std::string text;
  for (size_t i = 0; i < std::min(divergence.variants.size(), kMostRankLines); ++i) {
    const Divergence::Variant& variant = divergence.variants[i];
    const std::optional<Frame>& caller = variant.collective->caller;
    text += sformat("\n    {} called {}{}", name_of(variant.ranks, inspection),
                    call_text(*variant.collective), at(caller ? &*caller : nullptr));
  }
  if (divergence.variants.size() <= kMostRankLines) return text;
  return sformat("{}\n    and {}", text,
                 count_of(divergence.variants.size() - kMostRankLines, "other call"));
}

std::string position_text(const Divergence& divergence, const Inspection& inspection) {
  return position_text(*divergence.variants.front().collective, *divergence.group,
                       inspection.size());
}

/// Writes the diagnosis of one stall.
class Writer {
 public:
  Writer(const Stall& stall, const Inspection& inspection,
         const std::vector<RankHistory>& histories, TimePoint threshold)
      : stall_(stall),
        inspection_(inspection),
        histories_(histories),
        threshold_(threshold),
        divergences_(find_divergences(inspection)),
        links_(find_silent_links(inspection)),
        culprits_(find_culprits()) {}

  [[nodiscard]] Diagnosis diagnosis() const {
    return {cause(),
            rank_lines(stall_.awaited) + rank_lines(stall_.waiting) + divergence_lines() +
                missing_line() + link_lines() + stack_lines(),
            host(), is_deadlock()};
  }

 private:
  /// Of the awaited ranks those that explain the most, or else the odd ones of a divergence.
  [[nodiscard]] std::vector<int> find_culprits() const {
    std::map<int, std::vector<int>> by_weight;
    for (const int rank : stall_.awaited) {
      const State state = histories_[rank].state();
      const bool is_frozen = state == State::kSilent || state == State::kStopped;
      const bool fits_stall = works(rank) == (stall_.kind != Stall::Kind::kStuck);
      // With nobody waiting for it, a rank that has exited has simply finished.
      const bool has_finished = state == State::kExited && stall_.waiting.empty();
      by_weight[is_frozen ? 0 : fits_stall && !has_finished ? 1 : 2].push_back(rank);
    }
    if (!by_weight.empty()) return by_weight.begin()->second;
    if (divergences_.empty() || !divergences_.front().has_odd_variant()) return {};
    return divergences_.front().variants.front().ranks;
  }

  [[nodiscard]] bool works(int rank) const {
    return has_worked_since(histories_[rank], threshold_);
  }

  [[nodiscard]] bool is_deadlock() const {
    return stall_.kind == Stall::Kind::kStuck && stall_.waiting.size() == inspection_.size() &&
           is_certain_deadlock(inspection_);
  }

  [[nodiscard]] std::string cause() const {
    if (stall_.waiting.empty()) {
      return stall_.kind == Stall::Kind::kStuck ? "no rank is working"
                                                : "no rank has left its line of code";
    }
    if (!stall_.awaited.empty()) {
      return sentence(culprits_, {"keeps", "keep", " other ranks waiting"}, inspection_);
    }
    if (!culprits_.empty()) {
      return sentence(culprits_, {"has", "have", " called a different collective"}, inspection_);
    }
    if (!divergences_.empty()) return "the ranks have called different collectives";
    if (!links_.empty()) {
      return sformat("the link between {} and {} is silent", links_.front().from,
                     links_.front().to);
    }
    if (stall_.kind != Stall::Kind::kStuck) return "a collective is still moving data";
    return stall_.waiting.size() == inspection_.size() ? "every rank is waiting"
                                                       : "every rank of a group is waiting";
  }

  [[nodiscard]] std::string host() const {
    if (stall_.kind != Stall::Kind::kStuck || stall_.waiting.empty() || !divergences_.empty()) {
      return "";
    }
    if (stall_.awaited.empty()) return common_host(links_);
    const std::string& host = inspection_[culprits_.front()].host;
    const bool is_sure = std::ranges::all_of(culprits_, [&](int rank) {
      const State state = histories_[rank].state();
      const bool is_frozen = state == State::kSilent || state == State::kStopped;
      // An exit is the program's doing, and an idle rank may be waiting for a host that is cut off.
      return inspection_[rank].host == host && state != State::kExited &&
             (is_frozen || links_.empty());
    });
    return is_sure ? host : "";
  }

  [[nodiscard]] Statement describe(int rank, bool others_are_in_init) const {
    const RankHistory& history = histories_[rank];
    if (history.state() == State::kExited) return {"has", "have", " exited"};
    if (history.state() == State::kSilent) {
      return {"cannot", "cannot", " be inspected: the host does not answer"};
    }
    const RankSnapshot& snapshot = *inspection_[rank].snapshot;
    if (history.state() == State::kWaiting) {
      return describe_wait(snapshot, history.activity(), inspection_.size());
    }
    Statement statement = describe_own_activity(snapshot, history, works(rank));
    if (others_are_in_init && !history.has_used_distributed()) {
      statement.singular.insert(0, "has not called init_process_group, and ");
      statement.plural.insert(0, "have not called init_process_group, and ");
    }
    const Frame* const place = place_of(snapshot);
    if (place && (!place->in_library || history.activity().task != ActivityKind::kExiting)) {
      statement.rest += at(place);
    } else if (!place && !snapshot.why_no_stack.empty()) {
      statement.rest += sformat(" (no stack: {})", printable(snapshot.why_no_stack));
    } else if (!snapshot.is_python) {
      statement.rest += sformat(" ({}, not Python)", printable(snapshot.command));
    }
    return statement;
  }

  [[nodiscard]] std::string rank_lines(const std::vector<int>& ranks) const {
    const bool in_init = std::ranges::any_of(stall_.waiting, [&](int rank) {
      return histories_[rank].activity().call == "init_process_group";
    });
    std::map<Statement, std::vector<int>> groups;
    for (const int rank : ranks) groups[describe(rank, in_init)].push_back(rank);
    std::string text;
    size_t shown = 0;
    size_t left = ranks.size();
    for (const auto& [statement, members] : in_order(groups, culprits_)) {
      if (shown++ == kMostRankLines) break;
      text += "\n  " + sentence(members, statement, inspection_) + helper_lines(members.front());
      left -= members.size();
    }
    if (left == 0) return text;
    return sformat("{}\n  and {} elsewhere; hvdrun status --stacks shows all", text,
                   count_of(left, "more rank"));
  }

  /// The threads and child processes that a rank which does not wait for other ranks may wait for.
  [[nodiscard]] std::string helper_lines(int rank) const {
    const auto& snapshot = inspection_[rank].snapshot;
    if (!snapshot || histories_[rank].state() == State::kWaiting) return "";
    std::map<std::string, std::string> helper_by_place;
    for (const protocol::ChildSnapshot& child : snapshot->children) {
      const std::string name = sformat("process {} ({})", child.pid, printable(child.command));
      if (child.state == 'T') {
        helper_by_place.emplace("stopped", name);
      } else if (const Frame* frame = own_frame(child.frames)) {
        helper_by_place.emplace("at " + frame_text(*frame, true), name);
      } else if (histories_[rank].activity().task == ActivityKind::kExiting) {
        helper_by_place.emplace("still running", name);
      }
    }
    for (size_t i = 1; i < snapshot->threads.size(); ++i) {
      const protocol::ThreadStack& thread = snapshot->threads[i];
      const Frame* const frame = own_frame(thread.frames);
      if (!frame) continue;
      helper_by_place.emplace("at " + frame_text(*frame, true), "thread " + printable(thread.name));
    }
    std::string text;
    size_t shown = 0;
    for (const auto& [place, name] : helper_by_place) {
      if (shown++ == kMostOtherLines) break;
      text += sformat("\n    {} of rank {} on {} is {}", name, rank, inspection_[rank].host, place);
    }
    return text;
  }

  [[nodiscard]] std::string divergence_lines() const {
    if (divergences_.empty()) return "";
    const Divergence& first = divergences_.front();
    return sformat("\n  The ranks first differ at {}:{}", position_text(first, inspection_),
                   variants_text(first, inspection_));
  }

  /// Where all wait, who has not begun the collectives that others wait in.
  [[nodiscard]] std::string missing_line() const {
    if (!stall_.awaited.empty() || !divergences_.empty()) return "";
    std::set<std::string> seen;
    std::string text;
    size_t shown = 0;
    for (const int rank : stall_.waiting) {
      for (const GroupProgress& group : inspection_[rank].snapshot->groups) {
        const Collective* const open = oldest_unfinished(group);
        if (!open) continue;
        const std::string position = position_text(*open, group, inspection_.size());
        if (!seen.insert(position).second) continue;
        const std::vector<int> missing = ranks_missing_from(*open, group, inspection_);
        if (missing.empty()) continue;
        text += "\n  " + sentence(missing, {"has", "have", " not begun " + position}, inspection_);
        if (++shown == kMostOtherLines) return text;
      }
    }
    return text;
  }

  [[nodiscard]] std::string link_lines() const {
    std::string text;
    for (size_t i = 0; i < std::min(links_.size(), kMostOtherLines); ++i) {
      text += sformat("\n  {} no answer from {}: TCP keeps retransmitting",
                      sentence(links_[i].ranks, {"gets", "get", ""}, inspection_), links_[i].to);
    }
    if (links_.size() <= kMostOtherLines) return text;
    const std::string host = common_host(links_);
    return sformat("{}\n  and {}{}", text,
                   count_of(links_.size() - kMostOtherLines, "more silent link"),
                   host.empty() ? "" : ", all to or from " + host);
  }

  [[nodiscard]] std::string stack_lines() const {
    if (culprits_.empty() || !inspection_[culprits_.front()].snapshot) return "";
    const std::vector<Frame>& frames = main_stack(*inspection_[culprits_.front()].snapshot);
    if (frames.size() < 2) return "";
    std::vector<std::string> lines = split_at(frames_text(frames, "    ", false), '\n');
    std::erase(lines, "");
    if (lines.size() > kMostStackLines) {
      lines.erase(lines.begin() + 1, lines.end() - kMostStackLines);
      lines.front() = "    ...";
    }
    return sformat("\n  The stack of rank {}, most recent call last:\n{}", culprits_.front(),
                   join(lines, "\n"));
  }

  const Stall& stall_;
  const Inspection& inspection_;
  const std::vector<RankHistory>& histories_;
  TimePoint threshold_;
  std::vector<Divergence> divergences_;
  std::vector<SilentLink> links_;
  std::vector<int> culprits_;
};

}  // namespace

Diagnosis diagnose(const Stall& stall, const Inspection& inspection,
                   const std::vector<RankHistory>& histories, TimePoint threshold) {
  return Writer(stall, inspection, histories, threshold).diagnosis();
}

std::string describe_mismatch(const Divergence& divergence, const Inspection& inspection) {
  return sformat("the ranks differed at {}, so results may be wrong:{}",
                 position_text(divergence, inspection), variants_text(divergence, inspection));
}

std::string describe_proven_mismatch(const Divergence& divergence, const Inspection& inspection) {
  return sformat("the ranks differed at {}, so the job's results are wrong:{}",
                 position_text(divergence, inspection), variants_text(divergence, inspection));
}

std::string describe_slow_ranks(const std::vector<SlowRanks::Finding>& findings,
                                const Inspection& inspection) {
  std::vector<int> ranks;
  ranks.reserve(findings.size());
  for (const SlowRanks::Finding& finding : findings) ranks.push_back(finding.rank);
  const auto& longest = *std::ranges::max_element(findings, {}, &SlowRanks::Finding::duration);
  std::string text = sformat("{}: other ranks have waited for {:.0f}% of the last {:.0f} s",
                             sentence(ranks, is("slow"), inspection), 100 * longest.share,
                             to_seconds(longest.duration));
  if (longest.place.empty()) return text;
  return sformat("{}\n  Meanwhile {} was most often at {}", text,
                 name_of({longest.rank}, inspection), longest.place);
}

}  // namespace hvdrun::launcher::stall
