#include "python/xla/tf_request.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "python/xla/device_waiter.h"
#include "python/xla/host_function.h"
#include "python/xla/python_signals.h"
#include "python/xla/started_calls.h"

namespace hvdrun::xla::tf {
namespace {

hvdrun_dtype dtype_of(DataType type, const CallSpec& spec) {
  using enum DataType;
  static constexpr std::pair<DataType, hvdrun_dtype> kTypes[] = {{kBool, HVDRUN_BOOL},
                                                                 {kInt8, HVDRUN_INT8},
                                                                 {kInt16, HVDRUN_INT16},
                                                                 {kInt32, HVDRUN_INT32},
                                                                 {kInt64, HVDRUN_INT64},
                                                                 {kUint8, HVDRUN_UINT8},
                                                                 {kUint16, HVDRUN_UINT16},
                                                                 {kUint32, HVDRUN_UINT32},
                                                                 {kUint64, HVDRUN_UINT64},
                                                                 {kHalf, HVDRUN_FLOAT16},
                                                                 {kFloat, HVDRUN_FLOAT32},
                                                                 {kDouble, HVDRUN_FLOAT64},
                                                                 {kBfloat16, HVDRUN_BFLOAT16},
                                                                 {kComplex64, HVDRUN_COMPLEX64},
                                                                 {kComplex128, HVDRUN_COMPLEX128}};
  for (const auto& [theirs, ours] : kTypes) {
    if (theirs == type) return ours;
  }
  throw spec.failure(Code::kInvalidArgument, "the tensor's type is not supported");
}

std::vector<int64_t> shape_of(const Tensor& tensor) {
  std::vector<int64_t> shape(api().NumDims(tensor.get()));
  for (int i = 0; i < std::ssize(shape); ++i) shape[i] = api().Dim(tensor.get(), i);
  return shape;
}

size_t bytes_of(DataType type, std::span<const int64_t> shape) {
  size_t bytes = api().DataTypeSize(type);
  for (const int64_t size : shape) bytes *= size;
  return bytes;
}

Tensor make_tensor(DataType type, std::span<const int64_t> shape) {
  return Tensor(api().AllocateTensor(type, shape.data(), static_cast<int>(shape.size()),
                                     bytes_of(type, shape)));
}

int32_t* integers(const Tensor& tensor) {
  return static_cast<int32_t*>(api().TensorData(tensor.get()));
}

/// This rank's share of the rows of a reducescatter. It is 0 if the runtime will refuse the call.
int64_t scattered_rows(int64_t rows, int32_t process_set) {
  int32_t rank = 0;
  int32_t size = 0;
  if (hvdrun_get(HVDRUN_RANK, &rank) != HVDRUN_OK || hvdrun_get(HVDRUN_SIZE, &size) != HVDRUN_OK) {
    return 0;
  }
  std::vector<int32_t> members(size);
  if (hvdrun_process_set_ranks(process_set, members.data(), size, &size) != HVDRUN_OK) return 0;
  members.resize(size);
  const auto position = std::ranges::find(members, rank) - members.begin();
  return position == size ? 0 : (rows + size - 1 - position) / size;
}

constexpr int32_t kSignalCheckMs = 100;

/// Keeps the tensors of the operations that nobody waits for any more. Thread-safe.
class InterruptedRequests {
 public:
  void add(hvdrun_handle handle, std::shared_ptr<Request> request) {
    const std::lock_guard lock(mutex_);
    requests_.emplace_back(handle, std::move(request));
  }

  /// Frees those that have ended.
  void sweep() {
    const std::lock_guard lock(mutex_);
    std::erase_if(requests_, [](const auto& entry) {
      if (hvdrun_has_ended(entry.first) == 0) return false;
      if (entry.second->is_on_gpu() && hvdrun_device_wait(entry.first, 0) == HVDRUN_PENDING) {
        return false;
      }
      hvdrun_release(entry.first);
      return true;
    });
  }

 private:
  std::mutex mutex_;
  std::vector<std::pair<hvdrun_handle, std::shared_ptr<Request>>> requests_;
};

InterruptedRequests& interrupted_requests() {
  static auto& requests = *new InterruptedRequests;  // The runtime may use them during exit.
  return requests;
}

}  // namespace

Request::Request(CallSpec spec, TF_OpKernelContext* context, int first, const Place& place)
    : spec_(std::move(spec)), place_(place) {
  if (spec_.has_splits) {
    const Tensor splits = input(context, first);
    const std::vector<int64_t> shape = shape_of(splits);
    if (shape.size() != 1) throw spec_.failure(Code::kInvalidArgument, "splits must be a vector");
    splits_.reserve(shape[0] + 1);  // Not null even when empty, which would mean an even split.
    splits_.assign(integers(splits), integers(splits) + shape[0]);
  }
  if (spec_.kind == HVDRUN_ALLTOALL) padded_rows_ = *integers(input(context, first + 1));

  for (int i = first + 2; i < api().NumInputs(context); ++i) {
    const Tensor& tensor = inputs_.emplace_back(input(context, i));
    const std::vector<int64_t>& shape = shapes_.emplace_back(shape_of(tensor));
    tensors_.push_back({api().TensorData(tensor.get()), nullptr, shape.data(),
                        static_cast<int32_t>(shape.size()),
                        dtype_of(api().TensorType(tensor.get()), spec_)});
  }
  results_.resize(inputs_.size());
  if (is_on_gpu()) allocate_on_gpu(context);
}

// TensorFlow reuses memory in the order of its stream, so results are allocated before the
// submission notes its place in that stream.
void Request::allocate_on_gpu(TF_OpKernelContext* context) {
  const bool keeps_shape = spec_.traits().keeps_shape();
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    std::vector<int64_t> shape = shapes_[i];
    if (!keeps_shape && !shape.empty()) shape[0] = scattered_rows(shape[0], spec_.process_set);
    const Status status;
    results_[i].reset(api().AllocateTemp(context, api().TensorType(inputs_[i].get()), shape.data(),
                                         static_cast<int>(shape.size()), nullptr, status.get()));
    status.check();
    if (keeps_shape) tensors_[i].output = api().TensorData(results_[i].get());
  }
}

hvdrun_op Request::op() {
  hvdrun_op op = spec_.op();
  // A failed compiled function may have left a collective of this name in flight.
  if (op.queue_repeats == 0) op.queue_repeats = StartedCalls::instance().has_pending_call() ? 1 : 0;
  if (spec_.kind != HVDRUN_JOIN) {
    op.tensors = tensors_.data();
    op.tensor_count = static_cast<int32_t>(tensors_.size());
  }
  op.splits = spec_.has_splits ? splits_.data() : nullptr;
  op.split_count = static_cast<int32_t>(splits_.size());
  // Only these come here from a CUDA or ROCm GPU. A compiled rank has its tensors on one.
  op.staged = spec_.traits().rows_may_differ();
  op.device = place_.device;
  op.device_index = place_.index;
  op.stream = place_.stream;
  op.allocate = allocate;
  op.allocates_idle_memory = 1;  // On a GPU, the results were allocated before this call.
  op.user = this;
  return op;
}

void Request::run() {
  interrupted_requests().sweep();
  hvdrun_op request = op();
  // A caller with a time limit runs the transfer itself only if nothing is left to allocate.
  const runtime::OperationTraits& traits = spec_.traits();
  if (traits.keeps_shape() && !traits.is_pairwise()) {
    for (int i = 0; i < std::ssize(tensors_); ++i)
      tensors_[i].output = allocate_result(i, shapes_[i]);
    if (std::count(results_.begin(), results_.end(), nullptr) == 0) request.allocate = nullptr;
  }
  const int32_t slice_ms = is_python_main_thread() ? kSignalCheckMs : -1;
  hvdrun_handle handle = nullptr;
  hvdrun_status status = hvdrun_run(&request, slice_ms, &handle);
  if (status == HVDRUN_OK && is_on_gpu()) status = hvdrun_wait_for_use(handle, slice_ms);
  for (; status == HVDRUN_PENDING; status = hvdrun_wait_for_use(handle, slice_ms)) {
    if (run_python_signal_handlers()) continue;
    interrupted_requests().add(handle, shared_from_this());
    throw spec_.failure(Code::kCancelled, "a signal handler has raised an exception");
  }
  if (status == HVDRUN_OK && is_on_gpu()) status = hvdrun_stream_wait(handle, place_.stream);
  if (status == HVDRUN_OK) {
    collect(handle);
  } else {
    failure_ = spec_.failure(status, hvdrun_last_error());
    // The tensors are about to be freed, and the stream has not waited for the operation.
    if (handle != nullptr && is_on_gpu()) hvdrun_device_wait(handle, -1);
  }
  if (handle != nullptr) hvdrun_release(handle);
}

void Request::call_host() {
  const Tensor& tensor = inputs_[0];
  if (tensors_[0].dtype != HVDRUN_FLOAT64) {
    throw Failure(Code::kInternal, "hvdrun: a host call takes float64 values");
  }
  const size_t count = bytes_of(DataType::kDouble, shapes_[0]) / sizeof(double);
  call_host_function(spec_, {static_cast<const double*>(api().TensorData(tensor.get())), count});
  results_[0] = std::move(inputs_[0]);
  const int64_t no_splits[] = {0};
  received_ = make_tensor(DataType::kInt32, no_splits);
  has_ended_ = true;
}

void Request::start() {
  if (spec_.kind == kHostCall) return call_host();
  hvdrun_op request = op();
  request.done = on_done;
  while_in_flight_ = shared_from_this();
  hvdrun_handle handle = nullptr;
  const hvdrun_status status = hvdrun_submit(&request, &handle);
  if (status != HVDRUN_OK) while_in_flight_.reset();
  spec_.check(status);
}

void Request::on_done(void* user, hvdrun_handle handle, hvdrun_status status, const char* error) {
  const auto self = std::move(static_cast<Request*>(user)->while_in_flight_);
  if (!self->is_on_gpu()) return self->end(handle, status, error);
  // So far it is only in a stream. TensorFlow goes on with other ops until the GPU has finished.
  after_device(handle, [self, handle](hvdrun_status outcome, const char* cause) {
    self->end(handle, outcome, cause);
  });
}

void Request::end(hvdrun_handle handle, hvdrun_status status, const char* error) {
  if (status == HVDRUN_OK) {
    collect(handle);
  } else {
    failure_ = spec_.failure(status, error);
  }
  hvdrun_release(handle);
  inputs_.clear();

  std::unique_lock lock(mutex_);
  has_ended_ = true;
  const auto action = std::exchange(action_, nullptr);
  lock.unlock();
  if (action) action();
}

void Request::then(std::function<void()> action) {
  std::unique_lock lock(mutex_);
  if (!has_ended_) {
    action_ = std::move(action);
    return;
  }
  lock.unlock();
  action();
}

void* Request::allocate(void* user, int32_t index, const int64_t* shape, int32_t ndim) {
  return static_cast<Request*>(user)->allocate_result(index, {shape, shape + ndim});
}

void* Request::allocate_result(int index, std::span<const int64_t> shape) {
  if (is_on_gpu()) {
    const bool fits = std::ranges::equal(shape_of(results_[index]), shape);
    return fits ? api().TensorData(results_[index].get()) : nullptr;
  }
  const DataType type = api().TensorType(inputs_[index].get());
  std::vector<int64_t> padded(shape.begin(), shape.end());
  if (!padded.empty()) padded[0] = std::max(padded[0], padded_rows_);
  results_[index] = make_tensor(type, padded);
  if (!results_[index]) return nullptr;

  auto* data = static_cast<char*>(api().TensorData(results_[index].get()));
  const size_t used = bytes_of(type, shape);
  if (data != nullptr) std::memset(data + used, 0, bytes_of(type, padded) - used);
  return data;
}

void Request::collect(hvdrun_handle handle) {
  if (spec_.kind == HVDRUN_JOIN) {
    results_[0] = make_tensor(DataType::kInt32, {});
    *integers(results_[0]) = hvdrun_result_value(handle);
  }
  for (int i = 0; i < std::ssize(results_); ++i) {
    hvdrun_tensor empty{};  // The runtime need not ask for an empty result's memory.
    if (!results_[i] && hvdrun_result(handle, i, &empty) == HVDRUN_OK) {
      allocate_result(i, {empty.shape, empty.shape + empty.ndim});
    }
  }
  int32_t count = 0;
  const int64_t* splits =
      spec_.kind == HVDRUN_ALLTOALL ? hvdrun_result_splits(handle, &count) : nullptr;
  const int64_t shape[] = {count};
  received_ = make_tensor(DataType::kInt32, shape);
  std::copy_n(splits, count, integers(received_));
}

void Request::deliver(TF_OpKernelContext* context) const {
  if (failure_) throw Failure(*failure_);
  set_output(context, 0, received_);
  for (int i = 0; i < std::ssize(results_); ++i) set_output(context, 1 + i, results_[i]);
}

}  // namespace hvdrun::xla::tf
