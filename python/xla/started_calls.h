#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "python/xla/xla_call.h"

namespace hvdrun::xla {

/// Holds each XlaCall between its hvdrun_start and its hvdrun_done (see xla_handler.h), keyed by
/// the address of its ticket buffer. Thread-safe.
///
/// When any operation fails, XLA skips the remaining hvdrun_done calls and frees their buffers
/// without notice. A call that is abandoned in this way is kept until the runtime has finished with
/// it.
class StartedCalls {
 public:
  static StartedCalls& instance();

  /// `buffers` are the buffers of hvdrun_start. If an earlier call's ticket lies inside one of
  /// them, XLA has reused that memory, so the earlier call is treated as abandoned.
  void add(const void* ticket, std::unique_ptr<XlaCall> call, XlaCall::Buffers buffers);
  std::unique_ptr<XlaCall> take(const void* ticket);

  /// Abandons the calls with this CallSpec::wave, which were started together with a failed call.
  /// Waits for those that use XLA's buffers, so call it before reporting the failure.
  void abandon(int64_t wave);

  /// Whether the runtime is still working on any call whose hvdrun_done has not run.
  [[nodiscard]] bool has_pending_call();

 private:
  using Calls = std::vector<std::unique_ptr<XlaCall>>;

  /// Adds `calls` to the abandoned calls, and destroys every abandoned call whose own memory the
  /// runtime does not need any more.
  void retire(Calls calls);

  std::mutex mutex_;
  std::map<const void*, std::unique_ptr<XlaCall>> calls_;
  Calls abandoned_;
};

}  // namespace hvdrun::xla
