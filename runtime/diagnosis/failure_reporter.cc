#include "runtime/diagnosis/failure_reporter.h"

#include "base/log.h"

namespace hvdrun::runtime {

void FailureReporter::report(const Failure& failure) {
  if (!send_ || ::getpid() != owner_) return;
  std::call_once(once_, [&] {
    reported_ = true;
    send(failure);
  });
}

void FailureReporter::report_urgently(const Failure& failure) {
  if (!send_ || ::getpid() != owner_) return;
  bool was_first = false;
  std::call_once(once_, [&] {
    was_first = reported_ = true;
    send(failure);
  });
  if (!was_first) send(failure);
}

void FailureReporter::withdraw() {
  std::call_once(once_, [] {});  // An old handle may still be read, and must report nothing then.
  if (reported_) send(std::nullopt);
}

void FailureReporter::send(std::optional<Failure> failure) const {
  try {
    send_(std::move(failure));
  } catch (const Error& error) {
    log(LogLevel::kDebug, "cannot tell the launcher about a failure: {}", error.what());
  }
}

}  // namespace hvdrun::runtime
