#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/engine/engine.h"

namespace hvdrun::runtime {

/// A tensor of int64 and an operation on it.
struct Call {
  Call(hvdrun_op_kind kind, std::string name, std::vector<int64_t> values = {}, Shape shape = {});

  /// The request keeps its input alive.
  [[nodiscard]] std::shared_ptr<Request> request() const;
  std::shared_ptr<Request> submit(Engine& engine, std::optional<TimePoint> wait_until = {}) const;
  /// Waits with a deadline, as Python does.
  std::shared_ptr<Request> run(Engine& engine) const;

  hvdrun_op op;
  std::string name;
  std::vector<int64_t> values;
  Shape shape;
  hvdrun_dtype dtype = HVDRUN_INT64;  ///< or another type of 8 bytes, whose bits `values` holds
};

/// Waits, and gives the result's values. Fails the test on an error.
std::vector<int64_t> values_of(Engine& engine, const Request& request);
/// Waits, and gives the error. Fails the test on another status.
std::string error_of(Engine& engine, const Request& request, hvdrun_status expected);

/// A job whose ranks are engines in this process, so that a sanitizer sees them all. They meet
/// through the real handshake; ranks on different "hosts" use TCP and Gloo on loopback.
class ThreadJob {
 public:
  explicit ThreadJob(const std::vector<int>& ranks_per_host, Settings settings = {},
                     const std::vector<Members>& process_sets = {});

  /// Runs `body` on a thread for each rank.
  void each(const std::function<void(Engine&)>& body);

  Engine& operator[](int rank) { return *engines_[rank]; }
  [[nodiscard]] int size() const { return static_cast<int>(engines_.size()); }

 private:
  void on_threads(const std::function<void(int)>& body) const;

  std::vector<std::unique_ptr<Engine>> engines_;
};

}  // namespace hvdrun::runtime
