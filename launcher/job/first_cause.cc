#include "launcher/job/first_cause.h"

#include <algorithm>
#include <cctype>
#include <csignal>
#include <set>

#include "base/format.h"
#include "base/text.h"
#include "launcher/inspection/place_text.h"
#include "launcher/job/exit_text.h"
#include "launcher/job/foreign_runtimes.h"

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;
using protocol::ProcessId;
using Kind = contract::Failure::Kind;

// How long a job that has failed waits for an exit that would tell more.
constexpr Duration kWaitForExitingRank = 60s;
constexpr Duration kWaitForRunningRank = 30s;  // It may run on for ever.
constexpr Duration kWaitForTracebacks = 10s;
constexpr Duration kWaitForHelper = 5s;   // The helper has ended a rank.
constexpr Duration kWaitJustInCase = 2s;  // A likely cause is known already.

/// The accused is not expected to exit, and whatever it reports is a result of the same fault.
bool is_final(const contract::Failure& accusation) {
  return accusation.kind == Kind::kStalled || accusation.kind == Kind::kUnreachable;
}

bool ended_as_asked(const protocol::Exit& exit) {
  const int signal = exit.status() - 128;
  return exit.stopped &&
         (signal == SIGTERM || signal == SIGINT || (signal == SIGKILL && !exit.out_of_memory));
}

/// The last line of stderr, without the digits that differ between ranks.
std::string last_words_of(const protocol::Exit& exit) {
  std::string line = lower(last_line(exit.stderr_tail));
  std::erase_if(line, [](unsigned char c) { return std::isdigit(c) != 0; });
  return line;
}

/// `other` may have been stopped between printing its error and exiting.
bool has_same_error(const protocol::Exit& first, const protocol::Exit& other) {
  const std::string words = last_words_of(first);
  if (first.signal != 0 || words != last_words_of(other)) return false;
  return contains(words, "error") || contains(words, "exception") ||
         (!other.stopped && other.status() == first.status());
}

}  // namespace

void FirstCause::started(ProcessId id, std::string host) {
  processes_[id] = {id, std::move(host)};
  if (id.is_rank()) ++running_ranks_;
}

bool FirstCause::is_running(ProcessId id) const {
  return processes_.contains(id) && processes_.at(id).running;
}

FirstCause::Process* FirstCause::end(ProcessId id) {
  if (!is_running(id)) return nullptr;
  if (id.is_rank()) --running_ranks_;
  Process& process = processes_.at(id);
  process.running = false;
  return &process;
}

void FirstCause::reported(int rank, std::optional<contract::Failure> failure) {
  const ProcessId id = ProcessId::rank(rank);
  if (!is_running(id)) return;
  if (processes_.at(id).report) std::erase(witnesses_, id);
  if (failure) witnesses_.push_back(id);
  processes_.at(id).report = std::move(failure);
}

void FirstCause::exited(const protocol::Exit& exit) {
  Process* const process = end(exit.id);
  if (!process) return;
  process->exit = exit;
  process->late = order_closed_;
  a_rank_succeeded_ |= exit.id.is_rank() && exit.status() == 0;
  if (exit.status() == 0 || ended_as_asked(exit)) return;
  process->failed = true;
  // SIGKILL comes from outside the job, whatever the process had printed before.
  if (exit.status() != 128 + SIGKILL) {
    process->exit_meaning = method_->interpret(exit);
    process->exit_meaning.secondary |= process->report ? process->report->kind == Kind::kRoundEnded
                                                       : tells_of_lost_peer(exit.stderr_tail);
    process->timed_out = !process->report && tells_of_timeout(exit.stderr_tail);
    process->got_wrong_size = !process->report && tells_of_size_mismatch(exit.stderr_tail);
  }
  failures_.push_back(exit.id);
  if (!process->report) witnesses_.push_back(exit.id);
}

void FirstCause::lost(ProcessId id, const Outcome& outcome) {
  Process* const process = end(id);
  if (!process) return;
  process->failed = true;
  process->loss = outcome;
  failures_.push_back(id);
  if (!process->report) witnesses_.push_back(id);
}

void FirstCause::excuse(ProcessId id) {
  if (Process* const process = end(id)) process->exit.stopped = true;
}

/// If several ranks are accused, prefers a rank that has failed by itself.
const FirstCause::Process* FirstCause::accused_by(const contract::Failure& report) const {
  const Process* accused = nullptr;
  for (const int rank : report.culprits) {
    const auto found = processes_.find(ProcessId::rank(rank));
    if (found == processes_.end()) continue;
    if (found->second.failed && !found->second.report) return &found->second;
    if (!accused) accused = &found->second;
  }
  return accused;
}

FirstCause::Trace FirstCause::trace_from(const Process& start) const {
  Trace trace{&start};
  std::set<const Process*> seen{&start};
  while (const auto& report = trace.origin->report) {
    const Process* const accused = accused_by(*report);
    if (accused && is_final(*report)) return {accused, &*report};
    if (!accused || accused == trace.origin) break;
    // Ranks that accuse each other saw the same broken connection.
    if (!seen.insert(accused).second) return {&start};
    trace = {accused, &*report};
  }
  return trace;
}

/// Whether to report the origin's own exit, rather than the other ranks' accusation against it.
bool FirstCause::speaks_for_itself(const Trace& trace) const {
  const Process& origin = *trace.origin;
  if (!trace.accusation || origin.loss) return origin.failed;
  if (is_final(*trace.accusation) && (origin.report || origin.exit.stopped)) return false;
  return origin.failed && !origin.exit_meaning.ended_by;
}

FirstCause::Trace FirstCause::find() const {
  const Process& first = processes_.at(failures_.front());
  for (const ProcessId id : witnesses_) {
    const Process& witness = processes_.at(id);
    const Trace trace = witness.report ? trace_from(witness) : Trace{&witness};
    const Process& origin = *trace.origin;
    if (!trace.accusation) {
      // A peer may time out long before a host is known to be lost.
      if (const Process* const lost = origin.timed_out ? first_lost() : nullptr) return {lost};
      if (origin.failed && !origin.exit_meaning.secondary && !origin.exit.stopped) return trace;
    } else if (origin.exit_meaning.ended_by) {
      // The helper ends all ranks once one has failed, those that are slow to exit included.
      if (!first.exit_meaning.secondary) return trace;
    } else if (witness.failed || origin.failed ||
               (origin.running && trace.accusation->kind != Kind::kShutDown)) {
      return trace;
    }
    // This witness has caught its error and gone on, or failed because another did.
  }
  const auto helper = first.exit_meaning.ended_by;
  return {helper && processes_.at(*helper).failed ? &processes_.at(*helper) : &first};
}

std::optional<FirstCause::Wait> FirstCause::wait() const {
  const auto [origin, accusation] = find();
  if (accusation) {
    if (!origin->running || is_final(*accusation)) return std::nullopt;
    const bool exiting = accusation->kind == Kind::kExiting;
    return Wait{exiting ? kWaitForExitingRank : kWaitForRunningRank,
                name_of(*origin) + " to exit, since it left the job first", exiting};
  }
  if (const auto helper = origin->exit_meaning.ended_by; helper && is_running(*helper)) {
    return Wait{kWaitForHelper, name_of(processes_.at(*helper)) + " to exit"};
  }
  if (origin->got_wrong_size && ranks_running()) {
    return Wait{kWaitForTracebacks, "the other ranks to say which collective they were in"};
  }
  if (!origin->exit_meaning.secondary || !ranks_running()) return std::nullopt;
  const bool has_suspect =
      a_rank_succeeded_ || !origin->id.is_rank() || origin->exit_meaning.ended_by;
  return Wait{has_suspect ? kWaitJustInCase : kWaitForRunningRank,
              sformat("the rank that {} lost to exit", name_of(*origin))};
}

const FirstCause::Process* FirstCause::first_lost() const {
  const auto lost = std::ranges::find_if(
      failures_, [this](ProcessId id) { return processes_.at(id).loss.has_value(); });
  return lost != failures_.end() ? &processes_.at(*lost) : nullptr;
}

/// It names a host only if nothing suggests that the fault lies elsewhere.
std::string FirstCause::host_to_blame() const {
  if (const Process* const lost = first_lost()) return lost->host;
  const Trace trace = find();
  const Process& origin = *trace.origin;
  if (!speaks_for_itself(trace)) {
    // Only a stall blames a host. A link has two ends, and an early exit is up to the program.
    const bool stalled = trace.accusation && trace.accusation->kind == Kind::kStalled;
    const auto is_there = [&](int rank) {
      const auto culprit = processes_.find(ProcessId::rank(rank));
      return culprit != processes_.end() && culprit->second.host == origin.host;
    };
    return stalled && std::ranges::all_of(trace.accusation->culprits, is_there) ? origin.host : "";
  }
  if (origin.got_wrong_size) return "";
  if (origin.exit_meaning.secondary || origin.timed_out || origin.exit.stopped) return "";
  for (const auto& [id, other] : processes_) {
    if (other.host == origin.host || !id.is_rank()) continue;
    if (has_same_error(origin.exit, other.exit)) return "";
    const bool failed_by_itself = other.failed && !other.late && !other.exit.stopped &&
                                  !other.report && !other.exit_meaning.secondary &&
                                  !other.timed_out;
    // Ranks that lose a peer exit with a code, and with a message that we may not recognize.
    if (failed_by_itself && (origin.exit.signal == 0 || other.exit.signal != 0)) return "";
  }
  return origin.host;
}

Outcome FirstCause::outcome() const {
  Outcome outcome = describe_cause();
  outcome.host = host_to_blame();
  return outcome;
}

Outcome FirstCause::describe_cause() const {
  const Trace trace = find();
  const Process& origin = *trace.origin;
  if (origin.loss) return *origin.loss;
  if (speaks_for_itself(trace)) {
    return {origin.exit.status(), describe_own_failure(origin) + error_excerpt(origin.exit), true,
            "", origin.exit.recorded_error};
  }
  const Process& first = processes_.at(failures_.front());
  if (first.loss) return *first.loss;
  std::string report = describe_accused(trace) + other_failures(origin, first);
  // A program may print nothing of the error that it got.
  const std::string& text = trace.accusation->text;
  const std::string gist = last_line(text.substr(0, text.find('\n')));
  if (!contains(first.exit.stderr_tail, gist)) report += "\n  The ranks were told: " + gist;
  return {first.exit.status(),
          sformat("{}\n  As a result, {}.{}", report, describe(first), error_excerpt(first.exit)),
          true};
}

std::string FirstCause::name_of(const Process& process) const {
  const int index = process.id.index;
  return sformat("{} on {}",
                 process.id.is_rank() ? sformat("rank {}", index) : method_->helper_name(index),
                 process.host);
}

std::string FirstCause::describe(const Process& process) const {
  const std::string& own = process.exit_meaning.description;
  return sformat("{} {}", name_of(process), own.empty() ? describe_exit(process.exit) : own);
}

std::string FirstCause::describe_accused(const Trace& trace) const {
  const auto& [kind, culprits, witness, round, text] = *trace.accusation;
  const std::string name = name_of(*trace.origin);
  const std::string others =
      culprits.size() > 1 ? sformat(", with {}", count_of(culprits.size() - 1, "other rank")) : "";
  if (kind == Kind::kStalled) return sformat("{} stalled the job{}", name, others);
  if (const auto from = processes_.find(ProcessId::rank(witness));
      kind == Kind::kUnreachable && from != processes_.end()) {
    return sformat("{} could not be reached from {}{}", name, name_of(from->second), others);
  }
  const protocol::Exit& exit = trace.origin->exit;
  if (!trace.origin->running && !exit.stopped && exit.status() == 0) {
    return name + " exited with code 0 while other ranks still needed it";
  }
  return sformat("{} {}, and had to be stopped", name,
                 kind == Kind::kShutDown  ? "called shutdown() while other ranks still needed it"
                 : kind == Kind::kExiting ? "began to exit first"
                                          : "failed first");
}

/// Foreign runtimes do not say which peer they lost. If no rank has failed for another reason, the
/// lost peer is a rank that exited with 0.
std::string FirstCause::describe_own_failure(const Process& origin) const {
  if (origin.got_wrong_size) return describe_mismatch(origin);
  std::vector<int> early;
  if (origin.exit_meaning.secondary && !origin.report && !origin.exit_meaning.ended_by) {
    for (const auto& [id, other] : processes_) {
      if (id.is_rank() && !other.running && !other.failed && !other.exit.stopped) {
        early.push_back(id.index);
      }
    }
  }
  if (early.empty()) return describe(origin) + other_failures(origin, origin);
  return sformat("{} exited with code 0 while other ranks still needed {}{}\n  As a result, {}.",
                 ranks_on_hosts(early), early.size() == 1 ? "it" : "them",
                 other_failures(origin, origin), describe(origin));
}

/// The other ranks fail when they lose the origin, and their tracebacks show where each of them
/// was.
std::string FirstCause::describe_mismatch(const Process& origin) const {
  constexpr size_t kMostLines = 5;
  std::map<std::string, std::vector<int>> by_place;
  for (const auto& [id, process] : processes_) {
    if (id.is_rank()) by_place[place_in_traceback(process.exit.stderr_tail)].push_back(id.index);
  }
  std::vector<std::pair<std::string, std::vector<int>>> places(by_place.begin(), by_place.end());
  std::ranges::stable_sort(places, {}, [](const auto& entry) {
    return std::pair(entry.first.empty(), entry.second.size());
  });
  if (places.size() > kMostLines) places.resize(kMostLines);
  std::string text = describe(origin) +
                     ": the ranks have called different collectives\n  A peer sent it more data "
                     "than it expected, as after a skipped call or with another shape.";
  for (const auto& [place, ranks] : places) {
    text += sformat("\n  {} {}", ranks_on_hosts(ranks),
                    place.empty()
                        ? "left no traceback; PYTHONFAULTHANDLER=1 makes an aborted rank write one"
                        : sformat("{} at {}", ranks.size() == 1 ? "was" : "were", place));
  }
  return text;
}

std::string FirstCause::ranks_on_hosts(const std::vector<int>& ranks) const {
  return ranks_text(ranks, [this](int rank) { return processes_.at(ProcessId::rank(rank)).host; });
}

std::string FirstCause::other_failures(const Process& origin, const Process& quoted) const {
  std::set<int> ranks;
  for (const ProcessId id : failures_) {
    const Process& other = processes_.at(id);
    if (&other == &origin || &other == &quoted || !id.is_rank() || other.loss) continue;
    if (!other.exit.stopped && !other.exit_meaning.ended_by) ranks.insert(id.index);
  }
  return ranks.empty() ? "" : sformat("\n  Also failed: {}.", rank_list(ranks));
}

}  // namespace hvdrun::launcher
