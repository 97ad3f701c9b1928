#pragma once

#include "base/error.h"

namespace hvdrun::launcher {

/// The exit status when a host is unreachable or lost.
inline constexpr int kHostFailureStatus = 255;

/// An error that ends an attempt before any rank has started. It carries the exit status.
class StartFailure : public Error {
 public:
  StartFailure(int status, const std::string& message) : Error(message), status_(status) {}
  [[nodiscard]] int status() const { return status_; }

 private:
  int status_;
};

}  // namespace hvdrun::launcher
