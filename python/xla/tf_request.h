#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "python/xla/call_spec.h"
#include "python/xla/place.h"
#include "python/xla/tf_api.h"

namespace hvdrun::xla::tf {

/// One collective on tensors in host memory or on a GPU. It keeps the tensors alive for as long as
/// the runtime or the GPU needs them, even if the TensorFlow step fails or is cancelled.
class Request : public std::enable_shared_from_this<Request> {
 public:
  /// The kernel's inputs from index `first` on are the splits, the number of rows to pad a result
  /// to, and the tensors. On a GPU the collective must be an allreduce, a broadcast or a
  /// reducescatter.
  Request(CallSpec spec, TF_OpKernelContext* context, int first, const Place& place);

  /// Blocks until the collective has ended, or throws if a Python signal handler raises. The
  /// request must be owned by a shared_ptr.
  void run();
  /// Submits the collective without waiting; only a kHostCall blocks. The request must be owned by
  /// a shared_ptr.
  void start();
  /// Calls `action` once a started collective has ended: immediately, or later on another thread.
  /// On a GPU, a collective has ended only when the device has finished it.
  void then(std::function<void()> action);
  /// Sets the kernel's outputs to the received splits and the results, or throws the collective's
  /// Failure. Call it after the collective has ended.
  void deliver(TF_OpKernelContext* context) const;

  [[nodiscard]] bool is_on_gpu() const { return place_.is_gpu(); }

 private:
  static void* allocate(void* user, int32_t index, const int64_t* shape, int32_t ndim);
  static void on_done(void* user, hvdrun_handle handle, hvdrun_status status, const char* error);

  [[nodiscard]] hvdrun_op op();
  void* allocate_result(int index, std::span<const int64_t> shape);
  void allocate_on_gpu(TF_OpKernelContext* context);
  void call_host();
  void end(hvdrun_handle handle, hvdrun_status status, const char* error);
  void collect(hvdrun_handle handle);

  CallSpec spec_;
  Place place_;
  std::vector<Tensor> inputs_;
  std::vector<std::vector<int64_t>> shapes_;
  std::vector<hvdrun_tensor> tensors_;
  std::vector<int64_t> splits_;
  int64_t padded_rows_ = 0;

  std::vector<Tensor> results_;
  Tensor received_;
  std::optional<Failure> failure_;

  std::shared_ptr<Request> while_in_flight_;
  std::mutex mutex_;
  bool has_ended_ = false;
  std::function<void()> action_;
};

}  // namespace hvdrun::xla::tf
