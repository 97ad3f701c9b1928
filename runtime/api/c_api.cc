#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/format.h"
#include "hvdrun/counts.h"
#include "hvdrun/elastic.h"
#include "hvdrun/keys.h"
#include "runtime/api/context.h"
#include "runtime/api/job.h"
#include "runtime/control/authentication.h"
#include "runtime/gpu/nccl_library.h"
#include "runtime/gpu/request_state.h"
#include "runtime/network/mpi/mpi_loader.h"

namespace {

using namespace hvdrun;
using namespace hvdrun::runtime;

thread_local std::string last_error;
std::atomic<int64_t> broadcast_count = 0;
std::atomic<int64_t> join_count = 0;

hvdrun_status failed(hvdrun_status status, std::string message) {
  last_error = std::move(message);
  return status;
}

template <typename Body>
hvdrun_status guarded(Body body) {
  try {
    body();
    return HVDRUN_OK;
  } catch (const StatusError& error) {
    return failed(error.status(), error.what());
  } catch (const InputError& error) {
    return failed(HVDRUN_INVALID_ARGUMENT, error.what());
  } catch (const std::exception& error) {
    return failed(HVDRUN_ABORTED, error.what());
  }
}

/// A struct from a program built against an older header is shorter; the rest keeps its defaults.
template <typename Struct>
Struct upgraded(const Struct* given, Struct defaults) {
  if (given != nullptr)
    std::memcpy(&defaults, given, std::min(given->struct_size, sizeof defaults));
  return defaults;
}

Request& request_of(hvdrun_handle handle) { return *reinterpret_cast<Request*>(handle); }

Context& context_of(hvdrun_context context) { return *reinterpret_cast<Context*>(context); }

hvdrun_status status_of(const Request& request) {
  const hvdrun_status status = request.status;
  if (status == HVDRUN_PENDING) return status;
  if (request.tell_launcher) request.tell_launcher();
  const gpu::RequestState* const on_gpu = request.on_gpu.get();
  if (on_gpu != nullptr && on_gpu->completion && on_gpu->completion->communicator()) {
    job::exit_before_the_gpu_library();
  }
  return status == HVDRUN_OK ? status : failed(status, request.error);
}

/// Runs a step that throws StatusError if the request's work on the GPU has failed.
template <typename Step>
hvdrun_status guarded_on_gpu(const Request& request, Step step) {
  return guarded([&] {
    try {
      step(*request.on_gpu);
    } catch (const StatusError& error) {
      const auto engine = job::is_forked_child() ? nullptr : request.engine.lock();
      if (engine && error.status() == HVDRUN_ABORTED) {
        engine->give_up(error);  // This thread may have seen the fault before the watchdog.
        engine->report_failure();
      }
      throw;
    }
  });
}

TimePoint deadline_after(int32_t timeout_ms) {
  return timeout_ms < 0 ? TimePoint::max() : Clock::now() + std::chrono::milliseconds(timeout_ms);
}

/// Waits until the operation is in its stream, and then with `wait`. If it has failed, the wait
/// lasts until the device no longer uses its tensors.
hvdrun_status wait_on_gpu(hvdrun_handle handle, int32_t timeout_ms,
                          bool (gpu::RequestState::*wait)(TimePoint) const) {
  const TimePoint deadline = deadline_after(timeout_ms);
  const hvdrun_status status = hvdrun_wait(handle, timeout_ms);
  const Request& request = request_of(handle);
  if (status == HVDRUN_PENDING || request.status == HVDRUN_PENDING) return status;
  if (!request.on_gpu || !request.on_gpu->completion) return status;
  if (status != HVDRUN_OK) wait = &gpu::RequestState::wait_on_host;
  bool finished = true;
  const hvdrun_status on_device = guarded_on_gpu(
      request, [&](gpu::RequestState& state) { finished = (state.*wait)(deadline); });
  if (!finished) return HVDRUN_PENDING;
  return status == HVDRUN_OK ? on_device : status_of(request);
}

/// Without a context, the operation is the job's.
hvdrun_status submit(hvdrun_context context, const hvdrun_op* op, const hvdrun_call* call,
                     hvdrun_handle* handle, std::optional<TimePoint> wait_until) {
  *handle = nullptr;
  std::shared_ptr<Request> request;
  const hvdrun_status refusal = guarded([&] {
    const std::shared_ptr<Engine> engine =
        context != nullptr ? context_of(context).engine() : job::engine();
    if (op == nullptr || op->struct_size == 0)
      throw InputError("start the operation from hvdrun_op_defaults()");
    const hvdrun_call whole_call = upgraded(call, {});
    request = std::make_shared<Request>(upgraded(op, hvdrun_op_defaults(HVDRUN_ALLREDUCE)),
                                        context != nullptr ? &whole_call : nullptr);
    request->engine = engine;
    if (request->signature.kind == HVDRUN_JOIN) ++join_count;  // Before anyone can see it end.
    engine->submit(request, wait_until);
  });
  if (refusal != HVDRUN_OK) return refusal;
  if (request->signature.kind == HVDRUN_BROADCAST) ++broadcast_count;
  if (request->on_gpu) job::exit_before_the_gpu();
  *handle = request->handle();
  return wait_until ? status_of(*request) : HVDRUN_OK;
}

int32_t value_of(hvdrun_property property) {
  switch (property) {
    case HVDRUN_IS_INITIALIZED:
      return job::is_initialized() ? 1 : 0;
    case HVDRUN_CALL_ABORTED:
      return job::is_initialized() && job::current().reporter->call_aborted() ? 1 : 0;
    case HVDRUN_GLOO_BUILT:
      return 1;
    case HVDRUN_MPI_BUILT:
      return has_mpi_shim() ? 1 : 0;
    case HVDRUN_CUDA_BUILT:
    case HVDRUN_ROCM_BUILT:
      return 1;
    case HVDRUN_NCCL_VERSION:
      return gpu::nccl::available_version();
    default:
      break;
  }
  const job::Membership member = job::current();
  switch (property) {
    case HVDRUN_RANK:
      return member.engine->rank();
    case HVDRUN_SIZE:
      return member.engine->roster().size();
    case HVDRUN_LOCAL_RANK:
      return member.position.local_rank;
    case HVDRUN_LOCAL_SIZE:
      return member.position.local_size;
    case HVDRUN_CROSS_RANK:
      return member.position.cross_rank;
    case HVDRUN_CROSS_SIZE:
      return member.position.cross_size;
    case HVDRUN_IS_HOMOGENEOUS:
      return member.engine->roster().is_homogeneous() ? 1 : 0;
    case HVDRUN_GLOO_ENABLED:
      return member.uses_mpi ? 0 : 1;
    case HVDRUN_MPI_ENABLED:
      return member.uses_mpi ? 1 : 0;
    case HVDRUN_MPI_THREADS_SUPPORTED:
      return member.mpi_threads ? 1 : 0;
    default:
      throw InputError(sformat("{} is not a known property", static_cast<int>(property)));
  }
}

/// In a barrier, so that the stall check sees a rank that hangs after its last collective.
void wait_for_all_to_finish(const std::function<bool()>& given_up) {
  hvdrun_op barrier = hvdrun_op_defaults(HVDRUN_BARRIER);
  barrier.name = "elastic.finish";
  hvdrun_handle handle = nullptr;
  hvdrun_status status = hvdrun_run(&barrier, WaitLimit::kPollMilliseconds, &handle);
  while (status == HVDRUN_PENDING && !given_up()) {
    status = hvdrun_wait(handle, WaitLimit::kPollMilliseconds);
  }
  if (handle != nullptr) hvdrun_release(handle);
  if (status == HVDRUN_PENDING) throw Error("interrupted");
  if (status != HVDRUN_OK) throw StatusError(status, last_error);
}

void copy_list(const std::vector<int32_t>& values, int32_t* out, int32_t capacity, int32_t* count) {
  *count = static_cast<int32_t>(values.size());
  std::copy_n(values.begin(), std::clamp(capacity, 0, *count), out);
}

}  // namespace

const char* hvdrun_last_error() { return last_error.c_str(); }

const char* hvdrun_version() { return HVDRUN_VERSION; }

hvdrun_status hvdrun_init(const hvdrun_init_options* options) {
  return guarded([&] {
    if (!job::is_initialized()) join_count = 0;
    job::init(upgraded(options, {}));
  });
}

void hvdrun_shutdown() {
  guarded([] { job::shutdown(Leaving::kByShutdown); });
}

void hvdrun_shutdown_at_exit() {
  guarded([] { job::shutdown(Leaving::kAtExit); });
}

hvdrun_status hvdrun_leave(int32_t at_exit, int32_t timeout_ms) {
  const Leaving how = at_exit != 0 ? Leaving::kAtExit : Leaving::kByShutdown;
  bool has_left = true;
  guarded([&] { has_left = job::shutdown(how, deadline_after(timeout_ms)); });
  return has_left ? HVDRUN_OK : HVDRUN_PENDING;
}

hvdrun_status hvdrun_get(hvdrun_property property, int32_t* value) {
  return guarded([&] { *value = value_of(property); });
}

hvdrun_status hvdrun_submit(const hvdrun_op* op, hvdrun_handle* handle) {
  return submit(nullptr, op, nullptr, handle, std::nullopt);
}

hvdrun_status hvdrun_run(const hvdrun_op* op, int32_t timeout_ms, hvdrun_handle* handle) {
  return submit(nullptr, op, nullptr, handle, deadline_after(timeout_ms));
}

hvdrun_status hvdrun_wait(hvdrun_handle handle, int32_t timeout_ms) {
  const Request& request = request_of(handle);
  if (timeout_ms == 0 || request.status != HVDRUN_PENDING) return status_of(request);
  const hvdrun_status status = guarded([&] {
    const auto engine = request.engine.lock();
    if (!engine) return;
    engine->require_own_process();
    engine->wait(request, deadline_after(timeout_ms));
  });
  return status == HVDRUN_OK ? status_of(request) : status;
}

int32_t hvdrun_has_ended(hvdrun_handle handle) {
  return request_of(handle).status != HVDRUN_PENDING ? 1 : 0;
}

hvdrun_status hvdrun_result(hvdrun_handle handle, int32_t index, hvdrun_tensor* result) {
  const Request& request = request_of(handle);
  if (const hvdrun_status status = status_of(request); status != HVDRUN_OK) return status;
  if (index < 0 || index >= std::ssize(request.tensors)) {
    return failed(HVDRUN_INVALID_ARGUMENT, sformat("{} has no tensor {}", request.name, index));
  }
  const Request::Tensor& tensor = request.tensors[index];
  *result = {tensor.input, tensor.output, tensor.output_shape.data(),
             static_cast<int32_t>(tensor.output_shape.size()),
             request.signature.tensors[index].dtype};
  return HVDRUN_OK;
}

const int64_t* hvdrun_result_splits(hvdrun_handle handle, int32_t* count) {
  const std::vector<int64_t>& splits = request_of(handle).received_splits;
  *count = static_cast<int32_t>(splits.size());
  return splits.data();
}

int32_t hvdrun_result_value(hvdrun_handle handle) { return request_of(handle).value; }

hvdrun_status hvdrun_stream_wait(hvdrun_handle handle, void* stream) {
  const Request& request = request_of(handle);
  const hvdrun_status status = status_of(request);
  if (status != HVDRUN_OK || !request.on_gpu) return status;
  return guarded_on_gpu(request, [&](gpu::RequestState& state) { state.order_stream(stream); });
}

hvdrun_status hvdrun_device_wait(hvdrun_handle handle, int32_t timeout_ms) {
  return wait_on_gpu(handle, timeout_ms, &gpu::RequestState::wait_on_host);
}

hvdrun_status hvdrun_wait_for_use(hvdrun_handle handle, int32_t timeout_ms) {
  return wait_on_gpu(handle, timeout_ms, &gpu::RequestState::wait_for_use);
}

hvdrun_status hvdrun_stream_device(hvdrun_device device, void* stream, int32_t* device_index) {
  return guarded([&] {
    if (device != HVDRUN_CUDA && device != HVDRUN_ROCM) throw InputError("unknown device");
    *device_index = gpu::Device::index_of(device, stream);
  });
}

hvdrun_status hvdrun_copy(hvdrun_device device, int32_t device_index, void* stream, void* to,
                          const void* from, size_t bytes) {
  return guarded([&] {
    if (device == HVDRUN_CPU) return copy_bytes(to, from, bytes);
    if (device != HVDRUN_CUDA && device != HVDRUN_ROCM) throw InputError("unknown device");
    gpu::Device::open(device, device_index).transfer_and_wait(to, from, bytes, stream);
  });
}

void hvdrun_release(hvdrun_handle handle) {
  if (handle != nullptr) std::exchange(request_of(handle).held_by_handle, nullptr);
}

hvdrun_status hvdrun_process_set_ids(int32_t* ids, int32_t capacity, int32_t* count) {
  return guarded(
      [&] { copy_list(job::current().engine->process_set_ids(), ids, capacity, count); });
}

hvdrun_status hvdrun_process_set_ranks(int32_t id, int32_t* ranks, int32_t capacity,
                                       int32_t* count) {
  return guarded(
      [&] { copy_list(job::current().engine->process_set_ranks(id), ranks, capacity, count); });
}

hvdrun_status hvdrun_start_timeline(const char* path, int32_t mark_cycles) {
  return guarded([&] {
    const std::shared_ptr<Engine> engine = job::engine();
    if (engine->rank() == 0) engine->timeline().start(path, mark_cycles != 0);
  });
}

hvdrun_status hvdrun_stop_timeline() {
  return guarded([] { job::engine()->timeline().stop(); });
}

void hvdrun_set_inspector(hvdrun_inspector inspector) { Inspector::install(inspector); }

hvdrun_status hvdrun_derive_key(const char* purpose, uint8_t key[HVDRUN_KEY_BYTES]) {
  return guarded([&] {
    if (purpose == nullptr || key == nullptr)
      throw InputError("hvdrun_derive_key needs a purpose, and room for the key");
    // The prefix keeps a program's keys apart from the runtime's own.
    const std::string derived = derive_key(job::current().secret, sformat("program {}", purpose));
    std::memcpy(key, derived.data(), HVDRUN_KEY_BYTES);
  });
}

int64_t hvdrun_broadcast_count() { return broadcast_count; }

int64_t hvdrun_join_count() { return join_count; }

hvdrun_status hvdrun_context_open(const hvdrun_context_options* options, hvdrun_context* context) {
  *context = nullptr;
  return guarded(
      [&] { *context = reinterpret_cast<hvdrun_context>(new Context(upgraded(options, {}))); });
}

hvdrun_status hvdrun_context_leave(hvdrun_context context, int32_t at_exit, int32_t timeout_ms) {
  const Leaving how = at_exit != 0 ? Leaving::kAtExit : Leaving::kByShutdown;
  bool has_left = true;
  guarded([&] { has_left = context_of(context).leave(how, deadline_after(timeout_ms)); });
  return has_left ? HVDRUN_OK : HVDRUN_PENDING;
}

void hvdrun_context_abort(hvdrun_context context) {
  guarded([&] { context_of(context).abort(); });
}

void hvdrun_context_free(hvdrun_context context) { delete reinterpret_cast<Context*>(context); }

void hvdrun_contexts_exit(int32_t status) {
  guarded([&] { Context::exit_all(status); });
}

hvdrun_status hvdrun_context_submit(hvdrun_context context, const hvdrun_op* op,
                                    const hvdrun_call* call, hvdrun_handle* handle) {
  return submit(context, op, call, handle, std::nullopt);
}

hvdrun_status hvdrun_context_run(hvdrun_context context, const hvdrun_op* op,
                                 const hvdrun_call* call, int32_t timeout_ms,
                                 hvdrun_handle* handle) {
  return submit(context, op, call, handle, deadline_after(timeout_ms));
}

hvdrun_elastic_state hvdrun_elastic_get_state() {
  job::Membership member;
  if (job::is_dismissed()) return HVDRUN_DISMISSED;
  if (job::is_initialized()) guarded([&] { member = job::current(); });
  if (!member.engine) {
    return variable(contract::kWorkerVariable) ? HVDRUN_ROUND_OVER : HVDRUN_NOT_ELASTIC;
  }
  if (!member.round) return HVDRUN_NOT_ELASTIC;
  if (job::is_forked_child() || !member.engine->running()) return HVDRUN_ROUND_OVER;
  return member.round->state() == contract::RoundState::kRunning ? HVDRUN_ROUND_RUNNING
                                                                 : HVDRUN_ROUND_CHANGING;
}

hvdrun_status hvdrun_elastic_report(hvdrun_elastic_event event, const char* text) {
  return guarded([&] {
    const job::Membership member = job::current();
    if (!member.round) return;
    switch (event) {
      case HVDRUN_HOLDS_STATE:
        return member.round->report({contract::Progress::Kind::kHoldsState});
      case HVDRUN_COMMITTED:
        return member.round->report({contract::Progress::Kind::kCommitted});
      case HVDRUN_MET_ERROR:
        return member.reporter->report(
            {.witness = member.engine->rank(), .text = text != nullptr ? text : ""});
    }
    throw InputError("unknown event");
  });
}

hvdrun_status hvdrun_elastic_finish(int (*interrupted)(void* user), void* user) {
  return guarded([&] {
    const job::Membership member = job::current();
    const auto given_up = [&] { return interrupted != nullptr && interrupted(user) != 0; };
    if (!member.round) return;
    wait_for_all_to_finish(given_up);
    if (member.round->finish(given_up)) return;
    const std::string reason = "the ranks changed before all had finished";
    if (!job::is_forked_child()) {
      member.engine->interrupt(reason);
      member.engine->report_failure();
    }
    throw Error(reason);
  });
}
