#include "runtime/diagnosis/inspector.h"

#include <atomic>
#include <cstring>

#include "base/thread.h"

namespace hvdrun::runtime {
namespace {

std::atomic<hvdrun_inspector> installed{nullptr};

template <size_t Size>
std::string text_of(const char (&field)[Size]) {
  return {field, ::strnlen(field, Size)};
}

}  // namespace

void Inspector::install(hvdrun_inspector function) { installed = function; }

void Inspector::refresh(uint64_t events, std::vector<uint64_t> waiting_threads,
                        bool has_callbacks) {
  const hvdrun_inspector function = installed;
  const std::lock_guard lock(state_->mutex);
  if (function == nullptr || state_->asking) return;
  const auto ask = [state = state_, function, events, threads = std::move(waiting_threads),
                    has_callbacks] {
    hvdrun_inspection found{.waiting_threads = threads.data(),
                            .waiting_thread_count = static_cast<int32_t>(threads.size()),
                            .has_callbacks = has_callbacks ? 1 : 0};
    const bool known = function(&found) != 0;
    const std::lock_guard answering(state->mutex);
    state->answer.reset();
    if (known)
      state->answer = {text_of(found.site), text_of(found.stack), text_of(found.other_threads),
                       found.no_thread_waits != 0};
    state->events = events;
    state->asking = false;
    state->answered.notify_all();
  };
  try {
    start_thread("hvdrun-inspect", ask).detach();
    state_->asking = true;
  } catch (const std::system_error&) {
    state_->answer.reset();
  }
}

std::optional<Inspection> Inspector::answer(uint64_t events) const {
  const std::lock_guard lock(state_->mutex);
  return state_->events == events ? state_->answer : std::nullopt;
}

void Inspector::settle() const {
  std::unique_lock lock(state_->mutex);
  state_->answered.wait_for(lock, std::chrono::seconds(1), [&] { return !state_->asking; });
}

}  // namespace hvdrun::runtime
