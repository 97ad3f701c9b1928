#include "runtime/engine/hang_reporter.h"

#include "base/format.h"
#include "runtime/diagnosis/hang_text.h"
#include "runtime/diagnosis/hang_watch.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;
using State = RankSession::State;

constexpr Duration kOverdueAfter = 500ms;
/// An interruptible caller waits in slices. It still counts as blocked for this long after a slice.
constexpr Duration kBetweenWaits = 300ms;
/// Lets the coordinator's timeout, whose message is more informative, expire first.
constexpr Duration kTimeoutGrace = 3s;

OperationNote note_of(const Request& request) {
  OperationNote note;
  describe(request, note);
  return note;
}

bool is_awaited(const Request& request, TimePoint now) {
  return request.waiters > 0 ||
         (request.waiting_thread != 0 && now - request.waited_until < kBetweenWaits);
}

}  // namespace

const char* HangReporter::place() const {
  switch (session_.state()) {
    case State::kStarting:
      return "init";
    case State::kLeaving:
      return "shutdown";
    case State::kExiting:
      return "exit";
    default:
      return nullptr;
  }
}

void HangReporter::on_message(const ToRank& message, TimePoint now) {
  unanswered_ = 0;
  const auto* probe = std::get_if<Probe>(&message);
  if (probe != nullptr && session_.state() != State::kAborted) answer(*probe, now);
}

void HangReporter::heartbeat(Sample sample, TimePoint now) {
  process_idle_ = sample.cpu_time - std::exchange(cpu_time_, sample.cpu_time) < kHeartbeat / 20;
  const bool moved = note_progress(std::move(sample.transfer));
  if (const char* const waits_in = place()) {
    watch_coordinator(waits_in);
    if (session_.state() == State::kLeaving) output_.send(Overdue{});
    return;
  }
  if (session_.state() == State::kRunning) enforce_timeouts(moved);
  if (session_.state() != State::kRunning) return;
  const std::vector<const Request*> pending = session_.request_table().pending();
  const bool overdue = !pending.empty() && now - pending.front()->submitted_at > kOverdueAfter;
  if (!overdue && stuck_ == 0) return;
  output_.send(Overdue{});
  if (!session_.settings().stall_check) return;
  inspect(now);
  watch_coordinator(pending.empty() ? "a transfer" : note_of(*pending.front()).text());
}

bool HangReporter::note_progress(TransferState transfer) {
  const auto has_work = [&] { return session_.has_steps() || !transfer_.awaited.empty(); };
  const uint64_t progress = transfer.progress + session_.steps_finished();
  const bool moved = std::exchange(progress_, progress) != progress;
  transfer_ = std::move(transfer);
  stuck_ = has_work() && !moved ? stuck_ + 1 : 0;
  return moved;
}

/// The coordinator times out a collective that some rank has not submitted. If a collective stays
/// pending beyond that timeout, it is stuck in a transfer, or rank 0 itself does not answer.
void HangReporter::enforce_timeouts(bool moved) {
  for (const Request* request : session_.request_table().pending()) {
    const std::optional<Duration> timeout = request->call ? request->call->timeout() : std::nullopt;
    if (!timeout || ++request->heartbeats * kHeartbeat <= *timeout + kTimeoutGrace || moved)
      continue;
    const Members culprits = transfer_.awaited.empty() ? Members{0} : transfer_.awaited;
    return session_.fail({.kind = Failure::Kind::kStalled,
                          .culprits = culprits,
                          .text = sformat("{} timed out after {:g} s, without an answer from {}",
                                          note_of(*request).text(), to_seconds(*timeout),
                                          session_.roster().describe(culprits))});
  }
}

/// The coordinator cannot report that rank 0 is silent, so the other ranks watch it. Only ranks 1
/// and 2 print the warning.
void HangReporter::watch_coordinator(const std::string& waits_in) {
  const int rank = session_.rank();
  if (rank == 0) return;
  if (++unanswered_ == kSilentHeartbeats + 1 && rank <= 2 && session_.settings().stall_check) {
    output_.warn(sformat("{}\n  {} waits in {}", blame_coordinator().text,
                         session_.roster().describe({rank}), waits_in));
  }
  const std::optional<Duration> limit = silence_limit();
  if (limit && unanswered_ * kHeartbeat > *limit) session_.fail(blame_coordinator());
}

/// If the coordinator has its own limit, this limit is longer, since the coordinator can name the
/// cause.
std::optional<Duration> HangReporter::silence_limit() const {
  const Settings& settings = session_.settings();
  std::optional<Duration> limit;
  if (settings.stall_check && settings.stall_shutdown) {
    limit = std::max(*settings.stall_shutdown, kSilentHeartbeats * kHeartbeat);
  }
  if (session_.state() == State::kLeaving) {
    return std::min(limit.value_or(Duration::max()), settings.drain_limit() + kWaitForCause);
  }
  const std::optional<Duration> elastic_limit = settings.round_change_limit();
  if (session_.state() == State::kStarting && elastic_limit)
    return *elastic_limit + 2 * kWaitForCause;
  return limit;
}

Failure HangReporter::blame_coordinator() const {
  const bool stopped = output_.coordinator_host_answers();
  return {.kind = stopped ? Failure::Kind::kStalled : Failure::Kind::kUnreachable,
          .culprits = {0},
          .text = silence_text({0}, stopped, session_.roster())};
}

void HangReporter::inspect(TimePoint now) {
  std::vector<uint64_t> threads;
  bool has_callbacks = false;
  for (const Request* request : session_.request_table().pending()) {
    if (is_awaited(*request, now)) threads.push_back(request->waiting_thread);
    has_callbacks |= request->done != nullptr;
  }
  inspector_.refresh(session_.request_table().events(), std::move(threads), has_callbacks);
}

/// A framework that uses callbacks waits outside the runtime, so it counts as blocked while the
/// process is idle.
const Request* HangReporter::blocking_request(TimePoint now) const {
  const Request* with_callback = nullptr;
  for (const Request* request : session_.request_table().pending()) {
    if (is_awaited(*request, now)) return request;
    if (with_callback == nullptr && request->done != nullptr) with_callback = request;
  }
  if (with_callback == nullptr || !process_idle_) return nullptr;
  if (!with_callback->call) return with_callback;
  // In a context, every asynchronous operation has a callback, even if the program is not waiting
  // for it. So count it as blocking only if an inspection shows that a thread may be waiting.
  const std::optional<Inspection> inspection = inspector_.answer(session_.request_table().events());
  return inspection && !inspection->no_thread_waits ? with_callback : nullptr;
}

void HangReporter::answer(const Probe& probe, TimePoint now) {
  const RequestTable& request_table = session_.request_table();
  Report report{.round = probe.round,
                .events = request_table.events(),
                .busy = session_.has_steps(),
                .last_completed = request_table.record().last_completed(),
                .inspection = inspector_.answer(request_table.events()),
                .transfer = transfer_,
                .stuck_seconds = static_cast<uint32_t>(to_seconds(stuck_ * kHeartbeat))};
  const std::vector<const Request*> pending = request_table.pending();
  if (!pending.empty()) report.oldest_pending = note_of(*pending.front());
  if (const Request* request = blocking_request(now)) report.blocked_in = note_of(*request);
  // Inspect for the next report, even if nothing on this rank is overdue yet. Skip a rank that is
  // leaving, since its interpreter may be about to shut down.
  if (session_.state() == State::kRunning) inspect(now);
  output_.send(std::move(report));
}

contract::RankStatus HangReporter::status(TimePoint now) const {
  const RequestTable& request_table = session_.request_table();
  contract::RankStatus status{.rank = session_.rank(),
                              .operations = request_table.submissions(),
                              .running_seconds = to_seconds(now - request_table.opened_at()),
                              .waited_seconds = to_seconds(request_table.time_waiting(now))};
  const auto [device, index] = request_table.last_device();
  status.device = device == HVDRUN_CPU ? "CPU" : sformat("{} {}", name_of(device), index);
  if (const std::vector<const Request*> pending = request_table.pending(); !pending.empty()) {
    const Request* const blocking = blocking_request(now);
    const Request& request = blocking != nullptr ? *blocking : *pending.front();
    status.waiting_in = note_of(request).text();
    status.waiting_seconds = to_seconds(now - request.submitted_at);
  }
  if (stuck_ > 0 && !transfer_.awaited.empty()) {
    status.waiting_in += sformat("{}a transfer, for {}", status.waiting_in.empty() ? "" : ": ",
                                 session_.roster().describe(transfer_.awaited));
    status.waiting_seconds = std::max(status.waiting_seconds, to_seconds(stuck_ * kHeartbeat));
  }
  return status;
}

}  // namespace hvdrun::runtime
