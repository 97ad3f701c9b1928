#include "launcher/stall/rank_history.h"

#include <algorithm>
#include <utility>

namespace hvdrun::launcher::stall {
namespace {

// A loop that polls and sleeps stays below these shares of a core. The share for the whole rank is
// higher, because loggers and watchdogs run beside a main thread that is stuck.
constexpr double kBusyMainThread = 0.02;
constexpr double kBusyRank = 0.1;
// The kernel counts CPU time in steps of 10 ms, so less than this may be one short wake-up.
constexpr double kLeastCpuSeconds = 0.035;
// In bytes per second. The lower rate counts only while the main thread runs.
constexpr double kBulkIo = 128 << 10;
constexpr double kSteadyIo = 2 << 10;

bool is_busy(double cpu_seconds, double share, double seconds) {
  return cpu_seconds >= std::max(kLeastCpuSeconds, share * seconds);
}

}  // namespace

RankHistory::RankHistory(Duration window, TimePoint now)
    : window_(window),
      communicated_at_(now),
      moved_at_(now),
      worked_at_(now),
      transferred_at_(now) {}

void RankHistory::observe(const InspectedRank& rank, TimePoint now) {
  if (!rank.snapshot) {
    const State state = rank.running ? State::kSilent : State::kExited;
    if (std::exchange(state_, state) != state) worked_at_ = now;
    return;
  }
  const protocol::RankSnapshot& snapshot = *rank.snapshot;
  const Usage usage{now, snapshot.main_thread_cpu_seconds, snapshot.cpu_seconds, snapshot.io_bytes};
  if (!previous_) previous_ = baseline_ = usage;
  const Effort effort = measure_effort(snapshot, usage);
  const bool communicated = count_operations(snapshot);

  const std::vector<protocol::Frame>& stack = main_stack(snapshot);
  const bool has_stack = !stack.empty();
  const bool stack_changed = has_stack && !stack_.empty() && stack != stack_;
  const bool waited = activity_.waits;
  const bool was_hidden = stack_.empty();
  // A stack that only a thorough inspection can read holds for as long as the rank keeps the GIL
  // or does not compute.
  const bool same_means = std::exchange(responsive_, snapshot.responsive) == snapshot.responsive;
  const bool stack_holds = same_means && (responsive_ == false || !effort.computes);
  if (has_stack || !stack_holds || is_stopped(snapshot)) {
    activity_ = activity_of(snapshot, has_open_operation_);
    stack_ = stack;
  }
  hides_its_stack_ = snapshot.is_python && stack_.empty();
  has_used_distributed_ |= activity_.waits || started_;

  state_ = is_stopped(snapshot)           ? State::kStopped
           : activity_.waits              ? State::kWaiting
           : snapshot.responsive == false ? State::kHoldsGil
                                          : State::kOnItsOwn;
  if (communicated) communicated_at_ = moved_at_ = worked_at_ = now;
  if (effort.transfers) transferred_at_ = now;
  // A call that never gives up the GIL is stuck even if it computes.
  const bool computes = effort.computes && state_ != State::kHoldsGil;
  const bool does_io = effort.transfers || effort.writes;
  if (computes || does_io) worked_at_ = now;
  if (state_ != State::kWaiting) {
    if (waited && stack_changed) moved_at_ = worked_at_ = now;
    if (does_io || (computes && (stack_changed || !has_stack))) moved_at_ = now;
  } else if (!waited) {
    moved_at_ = was_hidden ? worked_at_ : now;
  } else if (is_another_wait(usage, stack_changed)) {
    moved_at_ = now;
  }
  previous_ = usage;
}

/// Returns whether the counts have changed.
bool RankHistory::count_operations(const protocol::RankSnapshot& snapshot) {
  // The counters can miss one answer by being late. After that, the groups have been destroyed.
  const bool had_counters = std::exchange(has_counters_, !snapshot.groups.empty());
  if (snapshot.responsive != true || (!had_counters && !has_counters_)) has_open_operation_.reset();
  if (snapshot.groups.empty()) return false;
  int64_t started = 0;
  int64_t finished = 0;
  bool has_entries = false;
  for (const protocol::GroupProgress& group : snapshot.groups) {
    started += group.started;
    finished += group.finished;
    has_entries |= !group.latest.empty();
  }
  // Without the entries, `finished` lags after operations that ended out of order. So it is
  // compared only between quick inspections, and what the entries have shown is remembered.
  bool changed = std::exchange(started_, started) != started;
  if (!has_entries) changed |= std::exchange(finished_, finished) != finished;
  if (has_entries && finished == started) settled_ = started;
  has_open_operation_ = finished < started && settled_ != started;
  // A group without a recorder may have an open operation that no counter shows.
  const bool all_recorded =
      std::ranges::all_of(snapshot.groups, &protocol::GroupProgress::recorded);
  if (has_open_operation_ == false && !all_recorded) has_open_operation_.reset();
  return changed;
}

RankHistory::Effort RankHistory::measure_effort(const protocol::RankSnapshot& snapshot,
                                                const Usage& usage) {
  const double seconds = to_seconds(usage.time - baseline_.time);
  const double main_cpu = usage.main_cpu_seconds - baseline_.main_cpu_seconds;
  const double cpu = usage.cpu_seconds - baseline_.cpu_seconds;
  const double io = static_cast<double>(usage.io_bytes) - static_cast<double>(baseline_.io_bytes);
  const double io_rate = io / std::max(seconds, 1.0);
  const bool printed = snapshot.seconds_since_output.value_or(seconds) < seconds;
  // A data loader wakes the main thread every few seconds, to look after its workers.
  const bool only_polls = activity_.task == ActivityKind::kLoadingData;
  const Effort effort{
      .computes = is_busy(main_cpu, kBusyMainThread, seconds) || is_busy(cpu, kBusyRank, seconds),
      .transfers = io_rate >= kBulkIo,
      .writes = main_cpu > 0 && !only_polls && (printed || io_rate >= kSteadyIo)};
  // The sums fall when a child process ends.
  const bool sums_fell = cpu < 0 || io < 0;
  if (effort.computes || effort.transfers || effort.writes || sums_fell ||
      usage.time - baseline_.time > window_) {
    baseline_ = usage;
  }
  return effort;
}

/// For a rank that waited in the previous snapshot too.
bool RankHistory::is_another_wait(const Usage& usage, bool stack_changed) const {
  if (activity_.task == ActivityKind::kInit) return false;  // It polls the store.
  const double main_cpu = usage.main_cpu_seconds - previous_->main_cpu_seconds;
  const bool busy = is_busy(main_cpu, kBusyMainThread, to_seconds(usage.time - previous_->time));
  // A long backward pass on the CPU has the same stack as the wait at its end.
  if (busy && activity_.task == ActivityKind::kMayCommunicate && has_open_operation_ != true)
    return true;
  const bool is_uncounted = activity_.is_send_or_receive() && has_open_operation_ != true;
  // The rank may be working while an asynchronous collective is open.
  if (started_ && !is_uncounted) return stack_changed && busy;
  // Without counters each step can look like the last, but a blocked thread does not run.
  return stack_changed || main_cpu > 0;
}

}  // namespace hvdrun::launcher::stall
