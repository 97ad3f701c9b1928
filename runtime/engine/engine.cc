#include "runtime/engine/engine.h"
#include "runtime/control/debugging.h"

#include <sched.h>

#include "base/log.h"
#include "base/thread.h"
#include "runtime/control/far_deadline.h"
#include "runtime/control/spin.h"

namespace hvdrun::runtime {
namespace {

void pin(std::thread& thread, int core) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  if (core < CPU_SETSIZE) CPU_SET(core, &cores);
  if (const int error = ::pthread_setaffinity_np(thread.native_handle(), sizeof cores, &cores)) {
    log(LogLevel::kWarning, "HOROVOD_THREAD_AFFINITY: cannot use core {}: {}", core,
        errno_text(error));
  }
}

Duration cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

Engine::Engine(Connection connection, const NetworkFactory& network, std::optional<int> core)
    : roster_(connection.roster),
      data_(connection, network, timeline_,
            {.post =
                 [this](RelayedMessage mail) {
                   const Lock lock(mutex_);
                   if (session_.state() != State::kAborted) send(std::move(mail));
                 },
             .gpu_batch_done =
                 [this](int32_t process_set) {
                   const Lock lock(mutex_);
                   if (session_.state() != State::kAborted) send(BatchDone{process_set, true});
                 },
             .fail = [this](const std::exception& error) { give_up(error); },
             .report = [this] { report_failure(); }}),
      runner_(data_, connection.rank),
      session_(connection.rank, roster_, *this),
      hangs_(session_, inspector_, *this),
      control_(std::make_unique<ControlPlane>(
          connection.rank, roster_, std::move(connection.links), connection.tree, timeline_,
          [this](ToRank message) { deliver(std::move(message)); })),
      link_thread_(start_thread("hvdrun-links", [this] { serve_links(); })),
      executor_thread_(start_thread("hvdrun-execute", [this] { run_steps(); })) {
  if (core) {
    pin(link_thread_, *core);
    pin(executor_thread_, *core);
  }
}

Engine::~Engine() { close(); }

void Engine::close() {
  Lock lock(mutex_);
  if (std::exchange(closing_, true)) return;
  session_.abort({.kind = Failure::Kind::kShutDown,
                  .culprits = {rank()},
                  .witness = rank(),
                  .text = "hvdrun has shut down"});
  control_->wake();
  changed_.wait(lock, [&] { return !session_.has_steps() && pollers_ == 0; });
  work_.notify_all();
  lock.unlock();
  link_thread_.join();
  executor_thread_.join();
  data_.close();
  lock.lock();
  control_.reset();
}

void Engine::start(const Settings& settings, const std::vector<Members>& process_sets,
                   const WaitLimit& wait_limit, std::shared_ptr<FailureReporter> reporter) {
  Lock lock(mutex_);
  if (control_) control_->configure(settings);
  if (!session_.begin(settings, process_sets, std::move(reporter), Clock::now())) {
    throw_aborted(lock, session_.abort_cause());
  }
  on_state_change();
  const std::chrono::milliseconds slice(WaitLimit::kPollMilliseconds);
  while (!changed_.wait_for(lock, slice, [&] { return session_.state() != State::kStarting; })) {
    lock.unlock();
    static_cast<void>(wait_limit.lasts());
    lock.lock();
  }
  // The round may have ended again by now. This init has still succeeded.
  if (session_.was_accepted()) return;
  if (session_.state() == State::kAborted) throw_aborted(lock, session_.cause());
  throw StatusError(HVDRUN_MISMATCH, session_.cause().text);
}

hvdrun_status Engine::stop(Leaving how, TimePoint deadline) {
  Lock lock(mutex_);
  session_.leave(how);
  on_state_change();
  const auto has_left = [&] {
    return session_.state() != State::kLeaving && !session_.has_steps();
  };
  if (!changed_.wait_until(lock, within_a_century(deadline), has_left)) return HVDRUN_PENDING;
  const bool left_cleanly = session_.left_cleanly();
  lock.unlock();
  if (!data_.release_gpu(deadline)) return HVDRUN_PENDING;
  lock.lock();
  data_.log_traffic();
  timeline_.stop();
  lock.unlock();
  inspector_.settle();
  return left_cleanly ? HVDRUN_OK : HVDRUN_ABORTED;
}

void Engine::announce_exit(Exit::Kind kind) {
  const Lock lock(mutex_);
  session_.exit(kind);
  on_state_change();
}

std::optional<Failure> Engine::wait_to_exit() {
  Lock lock(mutex_);
  if (session_.state() != State::kExiting) return std::nullopt;
  changed_.wait(lock, [&] { return session_.state() != State::kExiting; });
  Failure cause = session_.abort_cause();
  if (cause.kind != Failure::Kind::kStalled) return std::nullopt;
  const std::shared_ptr<FailureReporter> reporter = session_.reporter();
  lock.unlock();
  reporter->report(cause);
  return cause;
}

void Engine::interrupt(const std::string& reason) {
  const Lock lock(mutex_);
  data_.note_all_told_of_abort();
  session_.abort({.kind = Failure::Kind::kRoundEnded, .witness = rank(), .text = reason});
}

void Engine::give_up(const std::exception& error) {
  Lock lock(mutex_);
  fail_transfer(lock, cause_of(error, rank()));
}

/// Waits briefly for the coordinator's more informative report, since a transport sees a peer's
/// death just before that arrives. MPI and NCCL do not even say that a peer is at fault.
void Engine::fail_transfer(Lock& lock, Failure cause) {
  // Wait only half as long after a link timeout, which has already delayed the job.
  const Duration limit = kWaitForCause / (cause.kind == Failure::Kind::kUnreachable ? 2 : 1);
  changed_.wait_for(lock, limit, [&] { return session_.state() == State::kAborted; });
  session_.fail(std::move(cause));
}

void Engine::report_failure() {
  Lock lock(mutex_);
  const Failure cause = session_.cause();
  const std::shared_ptr<FailureReporter> reporter = session_.reporter();
  lock.unlock();
  reporter->before_call_aborts(cause);
}

void Engine::throw_aborted(Lock& lock, const Failure& cause) {
  const std::string text = cause.text;
  const auto report = [reporter = session_.reporter(), cause] {
    reporter->before_call_aborts(cause);
  };
  lock.unlock();
  report();
  throw StatusError(HVDRUN_ABORTED, text);
}

// The session's output, and the messages that it receives.

void Engine::send(ToCoordinator message) { control_->send(std::move(message)); }

void Engine::abort_transfers(const std::string& reason) {
  data_.abort(reason, std::chrono::seconds(session_.settings().peer_timeout_seconds));
  work_.notify_one();
  on_state_change();
}

std::string Engine::save_record(const std::string& reason) {
  const RequestTable& request_table = session_.request_table();
  const std::string& folder = session_.settings().record_folder;
  if (roster_.size() == 1 || request_table.submissions() == 0 || folder.empty()) return "";
  return save_flight_record(
      folder, rank(),
      sformat("The last operations of {}\nThe job ended because: {}\n\n{}",
              roster_.describe({rank()}), reason, request_table.record().text(Clock::now())));
}

void Engine::warn(const std::string& text) { log_line(LogLevel::kWarning, text); }

bool Engine::coordinator_host_answers() { return control_->coordinator_host_answers(); }

void Engine::deliver(ToRank message) {
  hangs_.on_message(message, Clock::now());
  if (auto* mail = std::get_if<RelayedMessage>(&message)) return data_.deliver(std::move(*mail));
  if (auto* awaited = std::get_if<Awaited>(&message)) {
    if (status_entry_) status_entry_->blame({}, std::move(awaited->ranks));
    return;
  }
  // The coordinator sends Abort to every rank, including the rank at fault. If the coordinator is
  // lost, every rank sees its link end.
  if (std::holds_alternative<Abort>(message)) data_.note_all_told_of_abort();
  const State before = session_.state();
  session_.receive(std::move(message));
  if (session_.state() != before) on_state_change();
  wake_executor();
}

void Engine::on_state_change() {
  changed_.notify_all();
  if (hangs_.place() == nullptr) {
    status_entry_.reset();
  } else if (!status_entry_) {
    status_entry_.emplace(session_.settings(), rank(), hangs_.place());
    // Blame rank 0 until it names the ranks that it is waiting for.
    if (rank() != 0) status_entry_->blame({0}, roster_.describe({0}));
  }
}

// The two threads.

void Engine::serve_links() {
  never_preempt();
  TimePoint next_beat = Clock::now() + kHeartbeat;
  for (Duration longest_sleep = kHeartbeat;;) {
    control_->wait(std::min(next_beat - Clock::now(), longest_sleep));
    const Lock lock(mutex_);
    if (closing_) return;
    control_->poll(true);
    // A wake-up fires only once, so it has to be requested again.
    control_->set_polling(pollers_ > 0);
    control_->poll_memory();
    const TimePoint now = Clock::now();
    if (now >= next_beat) {
      heartbeat(now);
      next_beat = now + kHeartbeat;
    }
    longest_sleep = std::min<Duration>(kHeartbeat, control_->release_due(now) - now);
  }
}

void Engine::heartbeat(TimePoint now) {
  // The peer timeout goes on, since the kernel answers for a rank that is at a breakpoint.
  const bool paused = is_being_debugged();
  if (session_.state() != State::kAborted) {
    // A fixed job survives an outage of an idle link. An elastic job replaces the host.
    const Settings& settings = session_.settings();
    const bool watches_links =
        running_ != Running::kNo || (settings.elastic && session_.state() == State::kRunning);
    if (const auto silence = watches_links ? data_.network().check_peers() : std::nullopt) {
      session_.fail(
          {.kind = Failure::Kind::kUnreachable,
           .culprits = silence->ranks,
           .text = sformat("its link to {} at {} has been silent for {} s (HVDRUN_PEER_TIMEOUT)",
                           roster_.describe(silence->ranks), silence->address,
                           settings.peer_timeout_seconds)});
    }
    if (!paused) hangs_.heartbeat({data_.state(), cpu_time()}, now);
  }
  control_->tick(now, paused);
}

void Engine::run_steps() {
  never_preempt();
  Lock lock(mutex_);
  for (;;) {
    work_.wait(lock, [&] { return has_work() || (closing_ && !session_.has_steps()); });
    if (!has_work()) return;
    work(lock, TimePoint::max(), false);
  }
}

bool Engine::has_work() const {
  return running_ == Running::kPaused || session_.next_step() != nullptr;
}

/// Runs the next step, or goes on with the one that has paused.
void Engine::work(Lock& lock, TimePoint deadline, bool polling) {
  bool blocks = true;
  if (running_ != Running::kPaused) {
    const RankSession::Step& step = session_.begin_step(Clock::now());
    runner_.prepare(step, session_.request_table());
    blocks = transfers(step) || !std::holds_alternative<Batch>(step);
  }
  running_ = Running::kYes;
  // The link thread has to serve others, and hear of an abort, while this thread is blocked.
  if (polling && blocks) end_polling();
  lock.unlock();
  const bool has_ended = runner_.run(deadline);
  lock.lock();

  RankSession::Requests ended;
  if (std::optional<Failure> failure = has_ended ? runner_.take_failure() : std::nullopt) {
    fail_transfer(lock, std::move(*failure));
    session_.abandon_step();
  } else if (has_ended) {
    ended = session_.finish_step(Clock::now());
  }
  running_ = has_ended ? Running::kNo : Running::kPaused;
  if (polling && blocks) begin_polling();
  changed_.notify_all();

  std::erase_if(ended, [](const auto& request) { return request->done == nullptr; });
  if (ended.empty()) return;
  lock.unlock();
  for (const auto& request : ended) {
    if (request->tell_launcher) request->tell_launcher();
    request->done(request->user, request->handle(), request->status, request->error.c_str());
  }
  ended.clear();
  lock.lock();
}

// Callers that wait.

void Engine::submit(const std::shared_ptr<Request>& request, std::optional<TimePoint> wait_until) {
  data_.prepare(*request);
  Lock lock(mutex_);
  if (session_.state() != State::kRunning) throw_aborted(lock, session_.cause());
  if (!wait_until) return session_.submit(request, Clock::now());
  begin_polling();
  try {
    session_.submit(request, Clock::now());
  } catch (...) {
    end_polling();
    wake_executor();
    throw;
  }
  wait(lock, *request, *wait_until);
}

void Engine::wait(const Request& request, TimePoint deadline) {
  Lock lock(mutex_);
  if (request.status != HVDRUN_PENDING) return;
  begin_polling();
  wait(lock, request, deadline);
}

/// The caller must have begun polling.
void Engine::wait(Lock& lock, const Request& request, TimePoint deadline) {
  const auto done = [&] { return request.status != HVDRUN_PENDING; };
  // In a callback, the executor thread has nobody to hand its work to.
  const bool is_executor = std::this_thread::get_id() == executor_id_;
  const TimePoint work_deadline = is_executor ? TimePoint::max() : deadline;
  // A caller that runs a transfer itself is waiting as much as one that sleeps.
  ++request.waiters;
  request.waiting_thread = ::pthread_self();
  if (request.on_gpu && session_.state() == State::kRunning) send(Flush{request.process_set});
  for (Spin spin; !done();) {
    if (!has_work()) control_->poll(false);
    if (has_work() && caller_may_work(work_deadline)) {
      work(lock, work_deadline, true);
      if (!done() && Clock::now() >= deadline) break;
      spin.restart();
      continue;
    }
    if (session_.has_steps()) break;
    lock.unlock();
    const bool patient = spin.pause();
    lock.lock();
    if (!patient) break;
  }
  end_polling();
  wake_executor();
  changed_.wait_until(lock, within_a_century(deadline), done);
  --request.waiters;
  if (!done()) request.waited_until = Clock::now();
}

bool Engine::caller_may_work(TimePoint deadline) const {
  if (data_.network().wants_one_thread()) return false;
  if (deadline == TimePoint::max()) return true;
  const RankSession::Step* const step = session_.next_step();
  return step != nullptr && runner_.can_keep_deadline(*step, session_.request_table());
}

void Engine::begin_polling() {
  if (pollers_++ == 0) control_->set_polling(true);
}

void Engine::end_polling() {
  if (pollers_ == 1) {
    control_->set_polling(false);
    control_->poll_memory();
  }
  --pollers_;
  if (closing_) changed_.notify_all();
}

/// Does nothing while a caller polls, since that caller is about to do the work.
void Engine::wake_executor() {
  if (pollers_ == 0 && has_work()) work_.notify_one();
}

// Queries.

contract::RankStatus Engine::status() {
  const Lock lock(mutex_);
  return hangs_.status(Clock::now());
}

void Engine::save_record() {
  const Lock lock(mutex_);
  session_.save_record();
}

bool Engine::running() {
  const Lock lock(mutex_);
  return session_.state() == State::kRunning;
}

bool Engine::aborted() {
  const Lock lock(mutex_);
  return session_.state() == State::kAborted;
}

bool Engine::is_finished() {
  const Lock lock(mutex_);
  const bool is_out = session_.state() == State::kIdle || session_.state() == State::kAborted;
  return is_out && !session_.has_steps() && !(control_ && control_->coordinates_a_round());
}

void Engine::require_own_process() const {
  if (!forked_) return;
  throw StatusError(
      HVDRUN_ABORTED,
      "this process was forked from a rank, and only the rank itself can communicate");
}

std::vector<int32_t> Engine::process_set_ids() {
  const Lock lock = lock_unless_forked();
  return session_.request_table().process_set_ids();
}

Members Engine::process_set_ranks(int32_t id) {
  const Lock lock = lock_unless_forked();
  return *session_.request_table().members(id);
}

/// A forked child skips the lock: it has no other thread to race with, or to release a held mutex.
Engine::Lock Engine::lock_unless_forked() { return forked_ ? Lock() : Lock(mutex_); }

void Engine::after_fork_in_child() {
  forked_ = true;
  if (control_) control_->close_inherited_sockets();
}

}  // namespace hvdrun::runtime
