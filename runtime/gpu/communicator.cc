#include "runtime/gpu/communicator.h"

#include <optional>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/thread.h"
#include "runtime/control/far_deadline.h"
#include "runtime/gpu/backoff.h"

namespace hvdrun::gpu {
namespace {

/// A call that is still in the library after this long is waiting for kernels that only the abort
/// will end.
constexpr std::chrono::seconds kWaitForCalls(1);

/// The library's network threads inherit their priority and affinity from the thread that connects.
/// So that thread replaces the executor's low priority and single core with the main thread's
/// settings.
void schedule_like_main_thread() {
  const pid_t main_thread = ::getpid();
  sched_param priority{};
  if (::sched_getparam(main_thread, &priority) == 0) {
    ::sched_setscheduler(0, ::sched_getscheduler(main_thread), &priority);
  }
  cpu_set_t cores;
  if (::sched_getaffinity(main_thread, sizeof cores, &cores) == 0) {
    ::sched_setaffinity(0, sizeof cores, &cores);
  }
}

bool failed(nccl::Result result) { return result != nccl::kSuccess && result != nccl::kInProgress; }

}  // namespace

std::shared_ptr<Communicator> Communicator::create(const nccl::Library& library, Device& device,
                                                   std::string peers, Duration timeout) {
  std::shared_ptr<Communicator> made(new Communicator(library, device, std::move(peers), timeout));
  start_thread("hvdrun-nccl", [made] { made->serve(); }).detach();
  return made;
}

std::string Communicator::describe() const { return sformat("{} among {}", name(), peers_); }

void Communicator::serve() {
  schedule_like_main_thread();
  // The device is selected now, because the driver may not answer by the time of the abort.
  std::optional<Device::Scope> scope;
  try {
    scope.emplace(device_);
  } catch (const Error& error) {
    // The first task hits the same error, and reports it.
    log(LogLevel::kDebug, "{}", error.what());
  }
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return task_.valid() || must_abort_; });
    if (must_abort_) break;
    std::packaged_task<void()> task = std::move(task_);
    is_connecting_ = true;
    lock.unlock();
    task();
    lock.lock();
    is_connecting_ = false;
    changed_.notify_all();
  }
  lock.unlock();
  if (comm_ != nullptr) {
    const std::unique_lock alone(library_mutex_, std::chrono::system_clock::now() + kWaitForCalls);
    library_.comm_abort(comm_);
  }
  lock.lock();
  has_aborted_ = true;
  changed_.notify_all();
}

void Communicator::run_on_own_thread(std::function<void()> task, const char* doing) {
  std::unique_lock lock(mutex_);
  task_ = std::packaged_task<void()>(std::move(task));
  std::future<void> outcome = task_.get_future();
  changed_.notify_all();
  const auto is_done = [&] { return !task_.valid() && !is_connecting_; };
  if (!changed_.wait_for(lock, timeout_, [&] { return is_done() || must_abort_; })) {
    throw Error(sformat("{} was still {} after {:g} s\n  HVDRUN_GPU_TIMEOUT sets the limit.",
                        describe(), doing, to_seconds(timeout_)));
  }
  if (!is_done()) throw Error(describe() + " was aborted");
  outcome.get();
}

nccl::Result Communicator::enter(const std::function<nccl::Result()>& call, const char* doing) {
  const Device::Scope scope(device_);
  const std::lock_guard lock(library_mutex_);
  if (must_abort_) throw Error(describe() + " was aborted");
  const nccl::Result result = call();
  if (must_abort_) throw Error(describe() + " was aborted");
  if (!failed(result)) return result;
  const std::string detail = library_.get_last_error(comm_);
  throw Error(
      sformat("{} failed while {}: {}{}\n  NCCL_DEBUG=WARN tells more. "
              "HVDRUN_GPU_COLLECTIVES=host does without {}.",
              describe(), doing, library_.get_error_string(result),
              detail.empty() ? "" : " (" + detail + ")", name()));
}

nccl::Result Communicator::poll(const char* doing) {
  return enter(
      [&] {
        nccl::Result state = nccl::kSuccess;
        const nccl::Result result = library_.comm_get_async_error(comm_, &state);
        return result == nccl::kSuccess ? state : result;
      },
      doing);
}

void Communicator::complete(const std::function<nccl::Result()>& call, const char* doing) {
  enter(call, doing);
  for (const Backoff backoff; poll(doing) == nccl::kInProgress;) backoff.pause();
  // Before about NCCL 2.26, a poll leaves the thread's group open, and a call on another
  // communicator then crashes. Any other call on this communicator closes the group.
  int size = 0;
  enter([&] { return library_.comm_count(comm_, &size); }, doing);
}

nccl::UniqueId Communicator::new_id() {
  const char* const doing = "starting";
  run_on_own_thread([=, this] { enter([&] { return library_.get_unique_id(&id_); }, doing); },
                    doing);
  return id_;
}

void Communicator::connect(const nccl::UniqueId& id, int index, int size) {
  const char* const doing = "connecting";
  // Some versions of RCCL block here, though the configuration asks them not to.
  const auto task = [=, this] {
    nccl::Config config;
    complete([&] { return library_.comm_init_rank_config(&comm_, size, id, index, &config); },
             doing);
  };
  run_on_own_thread(task, doing);
}

void Communicator::launch(std::span<const Call> calls, StreamHandle stream) try {
  complete(
      [&] {
        nccl::Result result = library_.group_start();
        if (failed(result)) return result;
        for (const Call& call : calls) {
          if (!failed(result)) result = call(library_, comm_, stream);
        }
        const nccl::Result ended = library_.group_end();
        return failed(result) ? result : ended;
      },
      "launching");
} catch (const Error&) {
  // Until the abort is over, the library's own thread may still put a kernel into the stream.
  if (must_abort_) static_cast<void>(wait_for_abort(Clock::now() + timeout_));
  throw;
}

void Communicator::throw_if_failed() { poll("running"); }

void Communicator::begin_abort() {
  const std::lock_guard lock(mutex_);
  must_abort_ = true;
  changed_.notify_all();
}

bool Communicator::wait_for_abort(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, runtime::within_a_century(deadline),
                             [&] { return has_aborted_ || is_connecting_; });
}

}  // namespace hvdrun::gpu
