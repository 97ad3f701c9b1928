#include "runtime/diagnosis/failure_reporter.h"

#include "base/log.h"

namespace hvdrun::runtime {

void FailureReporter::report(const Failure& failure) {
  if (!send_ || ::getpid() != owner_) return;
  std::call_once(sent_, [&] {
    try {
      send_(failure);
    } catch (const Error& error) {
      log(LogLevel::kDebug, "cannot report the failure to the launcher: {}", error.what());
    }
  });
}

}  // namespace hvdrun::runtime
