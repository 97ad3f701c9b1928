#include "runtime/bootstrap/mpi_arrivals.h"

#include <algorithm>

#include "base/format.h"
#include "base/log.h"
#include "runtime/bootstrap/arrival_watch.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kCheckInterval(WaitLimit::kPollMilliseconds);
constexpr Duration kMpiAnswerLimit = 5s;

/// Calls `check` until the MPI call has returned, or until `deadline`.
void poll_until(const std::shared_future<void>& returned, TimePoint deadline,
                const WaitLimit& wait_limit, const std::function<void()>& check) {
  while (Clock::now() < deadline &&
         returned.wait_for(kCheckInterval) != std::future_status::ready) {
    static_cast<void>(wait_limit.lasts());
    check();
  }
}

class MpiArrivals : public MpiWatch {
 public:
  MpiArrivals(Settings settings, Starter starter, std::function<void(const Failure&)> report)
      : settings_(std::move(settings)), starter_(std::move(starter)), report_(std::move(report)) {}

  void await(const MpiStep& step, const std::shared_future<void>& returned,
             const WaitLimit& wait_limit) const override try {
    if (under_hvdrun_) {
      await_with_arrival_watch(step, returned, wait_limit);
    } else {
      await_alone(step, returned, wait_limit);
    }
  } catch (const FailureError& error) {
    if (step.world_ranks.empty()) report_(error.failure());
    throw;
  }

 private:
  /// The ranks register with the launcher, which then knows who is missing. They do not wait for
  /// each other there: a rank whose program calls MPI_Init itself would register only after that
  /// call.
  void await_with_arrival_watch(const MpiStep& step, const std::shared_future<void>& returned,
                                const WaitLimit& wait_limit) const {
    const rendezvous::Client launcher(starter_.host, starter_.port);
    const std::vector<int32_t>& ranks = step.world_ranks;
    const Meeting meeting{.scope = meeting_scope(ranks, step.repetition) + "_" + step.function,
                          .rank = place_in(step),
                          .size = ranks.empty() ? starter_.size : static_cast<int>(ranks.size()),
                          .only = ranks,
                          .settings = settings_};
    ArrivalWatch watch(launcher, meeting, wait_limit.interrupted,
                       {.place = step.function, .rank_0_is_next = false});
    // Register after a delay, so that a rank that is stopped inside the call counts as missing.
    poll_until(returned, Clock::now() + 300ms, wait_limit, [] {});
    try {
      launcher.put(meeting.scope, std::to_string(meeting.rank), "", kMpiAnswerLimit,
                   wait_limit.interrupted);
    } catch (const Error& error) {
      log(LogLevel::kDebug, "cannot sign in for {}: {}", step.function, error.what());
    }
    poll_until(returned, TimePoint::max(), wait_limit, [&] { watch.check(); });
  }

  /// Without hvdrun's launcher the missing ranks are unknown, so every waiting rank reports its
  /// wait.
  void await_alone(const MpiStep& step, const std::shared_future<void>& returned,
                   const WaitLimit& wait_limit) const {
    WatchedWait wait(settings_, place_in(step), step.function);
    if (step.peer) {
      wait.blame({*step.peer}, sformat("rank {}", *step.peer));
    } else {
      wait.blame({}, "the ranks that do not report this wait");
    }
    poll_until(returned, TimePoint::max(), wait_limit, [&] { wait.check(); });
  }

  [[nodiscard]] int place_in(const MpiStep& step) const {
    const std::vector<int32_t>& ranks = step.world_ranks;
    if (ranks.empty()) return starter_.rank;
    return static_cast<int>(std::ranges::find(ranks, starter_.rank) - ranks.begin());
  }

  Settings settings_;
  Starter starter_;
  bool under_hvdrun_ = starter_.is_hvdrun();
  std::function<void(const Failure&)> report_;
};

}  // namespace

std::unique_ptr<MpiWatch> make_mpi_watch(const Settings& settings, const Starter& starter,
                                         std::function<void(const Failure&)> report) {
  return std::make_unique<MpiArrivals>(settings, starter, std::move(report));
}

}  // namespace hvdrun::runtime
