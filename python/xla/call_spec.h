#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "hvdrun/hvdrun.h"
#include "runtime/ops/operations.h"

namespace hvdrun::xla {

/// The status codes that XLA and TensorFlow share.
enum class Code : int {
  kOk = 0,
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kFailedPrecondition = 9,
  kUnimplemented = 12,
  kInternal = 13,
};

/// An error that a kernel or handler catches before it returns, and reports as the framework's
/// exception.
class Failure : public std::runtime_error {
 public:
  Failure(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] Code code() const { return code_; }

 private:
  Code code_;
};

/// The parameters of a call that are known before it runs. hvdrun/common/xla.py serialises them as
/// "key=value" words, with the name last, and documents each field.
struct CallSpec {
  static CallSpec parse(std::string_view text);

  /// Also works for kHostCall, a kind that the runtime does not know.
  [[nodiscard]] const runtime::OperationTraits& traits() const;
  /// Returns an operation without tensors, splits or callbacks, which points into this object.
  [[nodiscard]] hvdrun_op op() const;
  [[nodiscard]] Failure failure(Code code, std::string_view message) const;
  [[nodiscard]] Failure failure(hvdrun_status status, std::string_view message) const;
  /// Throws the runtime's last error unless `status` is success.
  void check(hvdrun_status status) const;

  std::string name;
  int32_t kind = 0;
  int32_t reduction = 0;
  int32_t process_set = 0;
  int32_t peer = 0;
  int32_t queue_repeats = 0;
  double prescale = 1;
  double postscale = 1;
  int32_t has_splits = 0;
  int32_t compilable = 1;

  // Under XLA only.
  int32_t tensors = 0;
  int32_t has_counts = 0;
  int32_t bounded = 0;
  int64_t wave = 0;
};

}  // namespace hvdrun::xla
