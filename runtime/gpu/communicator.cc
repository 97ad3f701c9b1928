#include "runtime/gpu/communicator.h"

#include <optional>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/thread.h"
#include "runtime/gpu/backoff.h"
#include "runtime/settings/settings.h"

namespace hvdrun::gpu {

std::string Communicator::describe() const { return sformat("{} among {}", name(), peers_); }

nccl::Result Communicator::enter(const std::function<nccl::Result()>& call, const char* doing) {
  const std::lock_guard lock(mutex_);
  if (aborted_) throw Error(describe() + " was aborted");
  const Device::Scope scope(device_);
  const nccl::Result result = call();
  if (result == nccl::kSuccess || result == nccl::kInProgress) return result;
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
  for (const Backoff backoff; poll(doing) == nccl::kInProgress; backoff.pause()) {
    if (backoff.elapsed() < timeout_) continue;
    throw Error(sformat("{} was still {} after {:g} s\n  HVDRUN_GPU_TIMEOUT sets the limit.",
                        describe(), doing, to_seconds(timeout_)));
  }
  // Before about 2.26 a poll leaves the thread's group open, and a call on another communicator
  // then crashes. Any other call on this one closes it.
  int size = 0;
  enter([&] { return library_.comm_count(comm_, &size); }, doing);
}

nccl::UniqueId Communicator::new_id() {
  const SignalsBlocked for_its_threads;
  nccl::UniqueId id{};
  enter([&] { return library_.get_unique_id(&id); }, "starting");
  return id;
}

void Communicator::connect(const nccl::UniqueId& id, int index, int size) {
  if (index == 0 && runtime::variable("NCCL_COMM_BLOCKING") == "1") {
    log(LogLevel::kWarning, "with NCCL_COMM_BLOCKING=1, a rank can wait for a lost peer for ever");
  }
  nccl::Config config;
  complete(
      [&] {
        const SignalsBlocked for_its_threads;
        return library_.comm_init_rank_config(&comm_, size, id, index, &config);
      },
      "connecting");
}

void Communicator::launch(std::span<const Call> calls) {
  if (calls.empty()) return;
  const auto failed = [](nccl::Result result) {
    return result != nccl::kSuccess && result != nccl::kInProgress;
  };
  complete(
      [&] {
        nccl::Result result = library_.group_start();
        if (failed(result)) return result;
        for (const Call& call : calls) {
          if (!failed(result)) result = call(library_, comm_, device_.stream());
        }
        const nccl::Result ended = library_.group_end();
        return failed(result) ? result : ended;
      },
      "launching");
}

void Communicator::throw_if_failed() { poll("running"); }

void Communicator::abort() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(aborted_, true) || comm_ == nullptr) return;
  std::optional<Device::Scope> scope;
  try {
    scope.emplace(device_);
  } catch (const Error& error) {
    // Its peers' kernels are worth ending even if this device is broken.
    log(LogLevel::kDebug, "{}", error.what());
  }
  library_.comm_abort(comm_);
}

}  // namespace hvdrun::gpu
