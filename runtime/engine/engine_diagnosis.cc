// What the engine says about itself: heartbeats, reports, its status and its flight record.

#include "base/log.h"
#include "runtime/diagnosis/hang_text.h"
#include "runtime/engine/engine.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Duration kOverdueAfter = 500ms;
/// A caller that must stay interruptible waits in slices, and still counts as blocked between two.
constexpr Duration kBetweenWaits = 300ms;

OperationNote note_of(const Request& request) {
  OperationNote note;
  describe(request, note);
  return note;
}

bool is_awaited(const Request& request, TimePoint now) {
  return request.waiters > 0 ||
         (request.waiting_thread != 0 && now - request.waited_until < kBetweenWaits);
}

Duration cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

void Engine::heartbeat(TimePoint now) {
  // A fixed job outlasts a cut on a link that it is not using. An elastic job replaces the host.
  const bool watches_links = executing_ || (settings_.elastic && state_ == State::kRunning);
  if (const auto silence = watches_links ? data_->network().check_peers() : std::nullopt) {
    fail({.kind = Failure::Kind::kUnreachable,
          .culprits = silence->ranks,
          .text = sformat("its link to {} at {} has been silent for {} s (HVDRUN_PEER_TIMEOUT)",
                          roster_.describe(silence->ranks), silence->address,
                          settings_.peer_timeout_seconds)});
  }
  if (state_ == State::kDraining) tell_coordinator(Overdue{});
  if (state_ != State::kRunning) {
    if (coordinator_) coordinator_->tick(now);
    return;
  }
  const std::vector<const Request*> pending = ledger_.pending();
  if (settings_.stall_check && !pending.empty() &&
      now - pending.front()->submitted_at > kOverdueAfter) {
    const Duration used = cpu_time();
    process_idle_ = used - std::exchange(cpu_time_, used) < kHeartbeat / 20;
    inspect(now);
    tell_coordinator(Overdue{});
    // Nobody else would speak up about rank 0. Two ranks saying so are enough.
    if (++unanswered_ == kSilentHeartbeats + 1 && rank_ > 0 && rank_ <= 2) {
      warn(sformat("{}\n  {} waits in {}", blame_coordinator().text, roster_.describe({rank_}),
                   note_of(*pending.front()).text()));
    }
    if (const auto limit = settings_.stall_shutdown; limit && rank_ > 0 &&
                                                     unanswered_ > kSilentHeartbeats &&
                                                     unanswered_ * kHeartbeat > *limit) {
      return fail(blame_coordinator());
    }
  }
  if (coordinator_) coordinator_->tick(now);
  if (const auto round = std::exchange(probed_, std::nullopt)) answer_probe(*round);
}

Failure Engine::blame_coordinator() {
  const bool stopped = host_answers(0);
  return {.kind = stopped ? Failure::Kind::kStalled : Failure::Kind::kUnreachable,
          .culprits = {0},
          .text = silence_text({0}, stopped, roster_)};
}

void Engine::inspect(TimePoint now) {
  std::vector<uint64_t> threads;
  bool has_callbacks = false;
  for (const Request* request : ledger_.pending()) {
    if (is_awaited(*request, now)) threads.push_back(request->waiting_thread);
    has_callbacks |= request->done != nullptr;
  }
  inspector_.refresh(ledger_.events(), std::move(threads), has_callbacks);
}

/// A framework that takes callbacks waits out of our sight. It counts as blocked while it is idle.
const Request* Engine::blocking_request(TimePoint now) const {
  const Request* with_callback = nullptr;
  for (const Request* request : ledger_.pending()) {
    if (is_awaited(*request, now)) return request;
    if (with_callback == nullptr && request->done != nullptr) with_callback = request;
  }
  return process_idle_ ? with_callback : nullptr;
}

void Engine::answer_probe(uint64_t round) {
  const TimePoint now = Clock::now();
  unanswered_ = 0;
  Report report{.round = round,
                .events = ledger_.events(),
                .busy = executing_ || !batches_.empty(),
                .last_completed = ledger_.record().last_completed(),
                .inspection = inspector_.answer(ledger_.events())};
  const std::vector<const Request*> pending = ledger_.pending();
  if (!pending.empty()) report.oldest_pending = note_of(*pending.front());
  if (const Request* request = blocking_request(now)) report.blocked_in = note_of(*request);
  inspect(now);  // For the next report, even if nothing of this rank's is overdue yet.
  tell_coordinator(std::move(report));
}

bool Engine::host_answers(int rank) { return rank == rank_ || links_->host_answers(rank); }

contract::RankStatus Engine::status() {
  const Lock lock(mutex_);
  const TimePoint now = Clock::now();
  contract::RankStatus status{.rank = rank_,
                              .operations = ledger_.submissions(),
                              .running_seconds = to_seconds(now - ledger_.opened_at()),
                              .waited_seconds = to_seconds(ledger_.time_waiting(now))};
  const auto [device, index] = ledger_.last_device();
  status.device = device == HVDRUN_CPU ? "CPU" : sformat("{} {}", name_of(device), index);
  const std::vector<const Request*> pending = ledger_.pending();
  if (pending.empty()) return status;
  const Request* const blocking = blocking_request(now);
  const Request& request = blocking != nullptr ? *blocking : *pending.front();
  status.waiting_in = note_of(request).text();
  status.waiting_seconds = to_seconds(now - request.submitted_at);
  return status;
}

void Engine::save_record() {
  const Lock lock(mutex_);
  if (!recorded_) write_record();
}

std::string Engine::write_record() {
  if (roster_.size() == 1 || ledger_.submissions() == 0 || settings_.record_folder.empty())
    return "";
  return save_flight_record(
      settings_.record_folder, rank_,
      sformat("The last operations of {}\nThe job ended because: {}\n\n{}",
              roster_.describe({rank_}), cause_.text, ledger_.record().text(Clock::now())));
}

}  // namespace hvdrun::runtime
