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

/// Becomes the framework's exception at the edge of a kernel or handler.
class Failure : public std::runtime_error {
 public:
  Failure(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] Code code() const { return code_; }

 private:
  Code code_;
};

/// All that is known of a call before it runs. hvdrun/common/xla.py writes it as "key=value"
/// words, with the name last, and describes each field.
struct CallSpec {
  static CallSpec parse(std::string_view text);

  /// A host call has traits too, though the runtime does not know its kind.
  [[nodiscard]] const runtime::OperationTraits& traits() const;
  /// Points into this object, and lacks tensors, splits and callbacks.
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
