#include "runtime/engine/rank_session.h"

#include <algorithm>

#include "base/format.h"

namespace hvdrun::runtime {
namespace {

/// A stalled or unreachable culprit will not exit, so an elastic job can go on only after the
/// launcher has removed it.
bool needs_the_launcher(const Failure& cause) {
  return cause.kind == Failure::Kind::kStalled || cause.kind == Failure::Kind::kUnreachable;
}

/// The status comes last, since other threads read the request once that is set.
void end(Request& request, hvdrun_status status, std::string error) {
  request.error = std::move(error);
  request.status = status;
}

}  // namespace

bool transfers(const RankSession::Step& step) {
  if (std::holds_alternative<GpuSetup>(step)) return true;
  const auto* batch = std::get_if<Batch>(&step);
  return batch != nullptr && batch->ops.front().needs_transfer();
}

bool RankSession::begin(const Settings& settings, const std::vector<Members>& process_sets,
                        std::shared_ptr<FailureReporter> reporter, TimePoint now) {
  reporter_ = std::move(reporter);
  if (state_ != State::kIdle) return state_ != State::kAborted;
  settings_ = settings;
  request_table_.open(process_sets, settings.inline_bytes, now);
  cause_ = {};
  record_path_.reset();
  failed_at_.reset();
  accepted_ = left_cleanly_ = false;
  state_ = State::kStarting;
  output_.send(Hello{process_sets});
  return true;
}

void RankSession::submit(const std::shared_ptr<Request>& request, TimePoint now) {
  Submit submit = request_table_.admit(request, now);
  request->held_by_handle = request;
  output_.send(std::move(submit));
}

void RankSession::leave(Leaving how) {
  if (state_ != State::kRunning) return;
  cause_ = {.kind = how == Leaving::kAtExit ? Failure::Kind::kExiting : Failure::Kind::kShutDown,
            .culprits = {rank_},
            .witness = rank_,
            .text = "this rank shut down"};
  if (!request_table_.pending().empty()) cause_.text += " before all others had submitted it";
  state_ = State::kLeaving;
  output_.send(Leave{how});
}

void RankSession::exit(Exit::Kind kind) {
  if (state_ != State::kIdle) return;
  if (kind != Exit::Kind::kFailed) state_ = State::kExiting;
  output_.send(Exit{kind});
}

void RankSession::receive(ToRank message) {
  if (state_ == State::kAborted) return;
  if (auto* batch = std::get_if<Batch>(&message)) {
    steps_.emplace_back(std::move(*batch));
  } else if (const auto* setup = std::get_if<GpuSetup>(&message)) {
    steps_.emplace_back(*setup);
  } else if (const auto* start = std::get_if<Start>(&message)) {
    accepted_ = start->error.empty();
    state_ = accepted_ ? State::kRunning : State::kIdle;
    cause_ = {.text = start->error};
  } else if (const auto* stop = std::get_if<Stop>(&message)) {
    if (state_ == State::kRunning) cause_ = stop->cause;
    state_ = State::kLeaving;
    steps_.emplace_back(FailPending{});
  } else if (const auto* drain = std::get_if<Drain>(&message)) {
    steps_.emplace_back(*drain);
  } else if (std::holds_alternative<Released>(message)) {
    left_cleanly_ |= state_ == State::kLeaving;
    state_ = State::kIdle;
  } else if (const auto* ended = std::get_if<Abort>(&message)) {
    abort(ended->cause);
  }
}

void RankSession::fail(Failure cause) {
  if (state_ == State::kAborted) return;
  cause.witness = rank_;
  output_.send(Abort{cause});
  cause.text = sformat("{} failed: {}", roster_.describe({rank_}), cause.text);
  abort(cause);
}

void RankSession::abort(const Failure& cause) {
  if (state_ == State::kAborted) return;
  abort_cause_ = cause;
  if (cause_.text.empty()) cause_ = cause;
  FailPending last;
  if (settings_.elastic && state_ != State::kIdle && needs_the_launcher(cause)) {
    last.report_first = [reporter = reporter_, cause] { reporter->report_urgently(cause); };
  }
  state_ = State::kAborted;
  // Steps before the first transfer still complete, as they did on the rank that later died.
  steps_.erase(std::ranges::find_if(steps_, transfers), steps_.end());
  steps_.emplace_back(std::move(last));
  output_.abort_transfers(cause_.text);
}

const RankSession::Step& RankSession::begin_step(TimePoint now) {
  const Step& step = current_.emplace(std::move(steps_.front()));
  steps_.pop_front();
  current_since_ = now;
  return step;
}

RankSession::Requests RankSession::finish_step(TimePoint now) {
  HVDRUN_CHECK(current_.has_value());
  const Step step = std::move(*current_);
  current_.reset();
  ++steps_finished_;
  if (transfers(step)) request_table_.count_transfer(now - current_since_);
  if (const auto* batch = std::get_if<Batch>(&step)) return finish(*batch, now);
  if (std::holds_alternative<GpuSetup>(step)) return {};
  const auto* drain = std::get_if<Drain>(&step);
  if (drain == nullptr) return fail_pending();
  if (state_ != State::kAborted) output_.send(Drained{drain->number});
  return {};
}

RankSession::Requests RankSession::finish(const Batch& batch, TimePoint now) {
  // A batch on a GPU is reported by the data plane, once the device has finished it.
  if (batch.report && !batch.ops.front().runs_on_gpu() && state_ != State::kAborted) {
    output_.send(BatchDone{batch.process_set});
  }
  if (batch.departure && !record_path_) record_path_ = output_.save_record(batch.departure->text);
  Requests ended;
  for (const Agreed& agreed : batch.ops) {
    if (agreed.id == 0) continue;
    Request& request = *ended.emplace_back(request_table_.remove(agreed, now));
    // Only an operation that was submitted after the failure shows that the program has gone on.
    if (!settings_.elastic && failed_at_ && request.number > *failed_at_) {
      request.tell_launcher = [reporter = reporter_] { reporter->withdraw_departure(); };
    }
    if (batch.departure) {
      failed_at_ = request_table_.submissions();
      end_aborted(request, *batch.departure, &FailureReporter::before_call_meets_departure);
    } else if (!request.refusal.empty()) {
      end(request, HVDRUN_INVALID_ARGUMENT, request.refusal);
    } else {
      end(request, agreed.status, agreed.error);
    }
  }
  return ended;
}

RankSession::Requests RankSession::fail_pending() {
  Requests ended = request_table_.remove_all();
  if (!ended.empty()) record_path_ = output_.save_record(cause_.text);
  for (const auto& request : ended)
    end_aborted(*request, cause_, &FailureReporter::before_call_aborts);
  return ended;
}

void RankSession::end_aborted(Request& request, Failure cause, Reporting report) const {
  if (record_path_ && !record_path_->empty()) {
    cause.text += "\n  This rank's last operations are in " + *record_path_;
  }
  request.tell_launcher = [reporter = reporter_, cause, report] { (*reporter.*report)(cause); };
  end(request, HVDRUN_ABORTED, request.name + ": " + cause.text);
}

void RankSession::save_record() {
  if (!record_path_) record_path_ = output_.save_record(cause_.text);
}

}  // namespace hvdrun::runtime
