#include "launcher/record/recorder.h"

#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <ctime>
#include <deque>
#include <mutex>

#include "base/clock.h"
#include "base/format.h"
#include "base/setting.h"
#include "base/thread.h"
#include "launcher/record/log_writer.h"
#include "launcher/record/pruning.h"

namespace hvdrun::record {
namespace {

using namespace std::chrono_literals;

constexpr size_t kQueueBytes = 32 << 20;
constexpr size_t kLongestFailure = 32 << 10;
// How long to wait for a disk that makes no progress, in an attended job and in a detached job.
constexpr Duration kAttendedWaitLimit = 5s;
constexpr Duration kDetachedWaitLimit = 60s;

uint64_t read_limit(const std::map<std::string, std::string>& environment, const char* name,
                    uint64_t unset) {
  const auto found = environment.find(name);
  if (found == environment.end() || found->second.empty()) return unset;
  const uint64_t bytes = read_bytes(name, found->second);
  if (bytes == 0 || bytes >= 1 << 20) return bytes;
  throw InputError(sformat("{}: expected 0, or a size of at least 1M, not {}", name, bytes));
}

}  // namespace

LogLimits LogLimits::from(const std::map<std::string, std::string>& environment) {
  const LogLimits defaults;
  return {read_limit(environment, "HVDRUN_JOB_LOG_SIZE", defaults.job_bytes),
          read_limit(environment, "HVDRUN_ALL_LOGS_SIZE", defaults.total_bytes)};
}

/// The thread's work, and what it shares with the callers. It outlives the Recorder if the disk
/// hangs.
class Recorder::Worker {
 public:
  Worker(JobRecord first, RecordRoots roots, LogLimits log_limits)
      : record(std::move(first)), limits(log_limits), roots_(std::move(roots)) {}

  void run() {
    never_preempt();
    if (const auto folder = create_folder()) serve(*folder);
    const std::lock_guard lock(mutex);
    done = true;
    batches.clear();
    progressed.notify_all();
  }

  // The mutex guards the public members, and is never held during I/O.
  std::mutex mutex;
  std::condition_variable has_work;
  std::condition_variable progressed;
  JobRecord record;
  const LogLimits limits;
  bool record_changed = false;
  std::deque<std::string> batches;
  size_t queued_bytes = 0;
  std::optional<Placement> placement;
  bool done = false;

 private:
  std::optional<JobFolder> create_folder() {
    std::unique_lock lock(mutex);
    const JobRecord first = record;
    lock.unlock();
    std::optional<JobFolder> folder;
    std::string problem;
    try {
      create_usual_root(roots_);
      folder = JobFolder::create(root_ = roots_.usual, first);
    } catch (const Error& error) {
      problem = error.what();
    }
    try {
      if (!folder && first.detached) folder = JobFolder::create(root_ = roots_.fallback, first);
    } catch (const Error& error) {
      problem += std::string(", and ") + error.what();
    }
    lock.lock();
    placement = {folder.has_value(), problem};
    progressed.notify_all();
    return folder;
  }

  void serve(const JobFolder& folder) {
    if (has_too_many_jobs(root_)) prune(root_, limits.total_bytes, folder.id());
    LogWriter log(folder, limits.job_bytes);
    TimePoint next_beat = Clock::now() + kHeartbeatInterval;
    for (bool over = false; !over;) {
      std::unique_lock lock(mutex);
      // After an error, the log is tried again with each heartbeat and at the end.
      has_work.wait_until(lock, next_beat, [&] {
        return record_changed || record.ended || (!batches.empty() && log.is_flushed());
      });
      const bool ending = record.ended.has_value();
      lock.unlock();
      const bool is_behind = write_batch(log, folder);
      over = ending && !is_behind;
      if (over || Clock::now() >= next_beat) log.publish();
      // A reader that finds the job's end in the record must find all of the log too.
      save_changes(folder, over);
      if (!over && Clock::now() >= next_beat) {
        obey(folder.beat());
        next_beat = Clock::now() + kHeartbeatInterval;
      }
      progressed.notify_all();
    }
    if (is_large_log(logged_bytes_, limits.total_bytes)) {
      prune(root_, limits.total_bytes, folder.id());
    }
  }

  /// Returns whether more can be written at once.
  bool write_batch(LogWriter& log, const JobFolder& folder) {
    const bool was_large = is_large_log(logged_bytes_, limits.total_bytes);
    std::unique_lock lock(mutex);
    if (log.is_flushed() && !batches.empty()) {
      std::string batch = std::move(batches.front());
      batches.pop_front();
      queued_bytes -= batch.size();
      lock.unlock();
      logged_bytes_ += batch.size();
      log.add(std::move(batch));
    } else {
      lock.unlock();
    }
    const std::string error = log.flush() ? "" : errno_text();
    // Prune now, since a launcher that is killed never reaches the pruning at the end of the job.
    if (!was_large && is_large_log(logged_bytes_, limits.total_bytes)) {
      prune(root_, limits.total_bytes, folder.id());
    }
    lock.lock();
    if (std::exchange(record.log_error, error) != error) record_changed = true;
    return error.empty() && !batches.empty();
  }

  void save_changes(const JobFolder& folder, bool over) {
    std::unique_lock lock(mutex);
    if (!over && (record.ended || !record_changed)) return;
    record_changed = false;
    const JobRecord copy = record;
    lock.unlock();
    folder.save(copy);
  }

  /// Sends this process the signals that a local `hvdrun stop` would send.
  void obey(StopRequest request) {
    if (request == StopRequest::kNone) return;
    if (!std::exchange(stop_sent_, true)) {
      ::kill(::getpid(), SIGTERM);
    } else if (request == StopRequest::kKill) {
      ::kill(::getpid(), SIGINT);
    }
  }

  const RecordRoots roots_;
  std::string root_;
  uint64_t logged_bytes_ = 0;
  bool stop_sent_ = false;
};

Recorder::Recorder(JobRecord record, RecordRoots roots, LogLimits limits) : id_(record.id) {
  record.launcher = LauncherProcess::find(::getpid()).value_or(LauncherProcess{.pid = ::getpid()});
  record.launched = wall_time();
  worker_ = std::make_shared<Worker>(std::move(record), std::move(roots), limits);
  // The thread blocks all signals, so a limit on the size of files is an error and no SIGXFSZ.
  thread_ = start_thread("hvdrun-record", [worker = worker_] { worker->run(); });
}

Recorder::~Recorder() {
  std::unique_lock lock(worker_->mutex);
  const bool done = worker_->done;
  lock.unlock();
  done ? thread_.join() : thread_.detach();
}

Recorder::Placement Recorder::await_placement() {
  std::unique_lock lock(worker_->mutex);
  worker_->progressed.wait_for(lock, 2 * kAttendedWaitLimit,
                               [this] { return worker_->placement.has_value(); });
  return worker_->placement.value_or(Placement{false, "the disk does not answer"});
}

void Recorder::log(LogEntry::Kind kind, const LogSource& source, std::string_view text) {
  Worker& worker = *worker_;
  std::unique_lock lock(worker.mutex);
  if (worker.done || worker.record.ended) return;
  LogEntry entry{.kind = kind, .time = std::time(nullptr), .source = source};
  do {
    entry.position = worker.record.output_bytes;
    const std::string_view piece = text.substr(0, kLongestEntryText);
    text.remove_prefix(piece.size());
    worker.record.output_bytes += piece.size();
    if (worker.limits.job_bytes == 0) continue;

    if (worker.batches.empty() ||
        worker.batches.back().size() + piece.size() + kFrameOverhead > LogWriter::kLongestBatch) {
      worker.batches.emplace_back().reserve(LogWriter::kLongestBatch);
    }
    std::string& batch = worker.batches.back();
    const size_t before = batch.size();
    append_frame(batch, entry, piece);
    worker.queued_bytes += batch.size() - before;
  } while (!text.empty());
  for (; worker.queued_bytes > kQueueBytes; worker.batches.pop_front()) {
    worker.queued_bytes -= worker.batches.front().size();
  }
  const bool has_batch = !worker.batches.empty();
  lock.unlock();
  if (has_batch) worker.has_work.notify_one();
}

void Recorder::update(const std::function<void(JobRecord&)>& change) {
  const std::lock_guard lock(worker_->mutex);
  change(worker_->record);
  worker_->record_changed = true;
  worker_->has_work.notify_one();
}

void Recorder::finish(int status, bool stopped, const std::string& failure) {
  Worker& worker = *worker_;
  std::unique_lock lock(worker.mutex);
  if (worker.record.ended) return;
  worker.record.ended = wall_time();
  worker.record.status = status;
  worker.record.stopped = stopped;
  worker.record.failure = failure.substr(0, kLongestFailure);
  worker.has_work.notify_one();
  const bool is_unattended = worker.record.detached && worker.record.started;
  const Duration wait_limit = is_unattended ? kDetachedWaitLimit : kAttendedWaitLimit;
  while (!worker.done) {
    if (worker.progressed.wait_for(lock, wait_limit) == std::cv_status::timeout) return;
  }
}

}  // namespace hvdrun::record
