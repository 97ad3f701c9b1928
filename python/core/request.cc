#include "python/core/request.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <new>
#include <thread>
#include <utility>
#include <vector>

#include "python/core/endings.h"
#include "python/core/errors.h"
#include "python/core/failure.h"
#include "python/core/result_capsule.h"
#include "python/core/tracing.h"
#include "python/core/values.h"
#include "runtime/ops/operations.h"

namespace hvdrun::python {
namespace {

using Deadline = std::chrono::steady_clock::time_point;

/// How many forks lie between the first process and this one. A child has none of the runtime's
/// threads, and perhaps a lock that one of them held, so it leaves inherited handles alone.
std::atomic<int> fork_depth = 0;

struct Submitted {
  std::shared_ptr<hvdrun_request> handle;
  PyObject* inputs;
  PyObject* outputs;
  hvdrun_status status;
  hvdrun_device device;
  void* stream;
  int depth;
  hvdrun_op_kind kind;
  std::string title;

  [[nodiscard]] bool is_inherited() const { return depth != fork_depth; }

  [[nodiscard]] bool is_over() const {
    return status != HVDRUN_PENDING || is_inherited() || hvdrun_has_ended(handle.get()) != 0;
  }

  /// On a GPU, an operation is over for the host well before the device has done it.
  [[nodiscard]] bool needs_tensors() const {
    if (!is_over()) return true;
    if (device == HVDRUN_CPU || !inputs || is_inherited()) return false;
    return hvdrun_device_wait(handle.get(), 0) == HVDRUN_PENDING;
  }

  void free_tensors() {
    Py_CLEAR(inputs);
    Py_CLEAR(outputs);
  }
};

struct Request {
  PyObject base;
  Submitted submitted;
};

PyTypeObject* request_type = nullptr;

/// Never destroyed: the runtime may be gone by the time that static destructors run.
std::vector<Submitted>& abandoned() {
  static auto* list = new std::vector<Submitted>;
  return *list;
}

/// The fork depth of the process in which a thread is about to ask for a sweep, or -1.
int timer_depth = -1;
PyObject* start_new_thread = nullptr;

/// Runs on a daemon thread. The main thread does the sweep, because a tensor's destructor may
/// retake the GIL, which a daemon thread does not survive at exit.
PyObject* ask_for_sweep_soon(PyObject*, PyObject*) {
  PyThreadState* thread = PyEval_SaveThread();
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  PyEval_RestoreThread(thread);
  timer_depth = -1;
  const auto sweep = [](void*) {
    sweep_abandoned_requests();
    return 0;
  };
  Py_AddPendingCall(sweep, nullptr);
  Py_RETURN_NONE;
}

/// Keeps a dropped request's tensors, and has them freed even if the program makes no further call.
void abandon(Submitted submitted) {
  abandoned().push_back(std::move(submitted));
  if (timer_depth == fork_depth) return;
  timer_depth = fork_depth;
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  static PyMethodDef timer = {"ask_for_sweep_soon", ask_for_sweep_soon, METH_NOARGS};
  PyObject* started =
      PyObject_CallFunction(start_new_thread, "N()", PyCFunction_New(&timer, nullptr));
  if (!started) timer_depth = -1;  // Python starts no thread at exit.
  Py_XDECREF(started);
  PyErr_Restore(type, value, traceback);
}

Submitted& submitted_of(PyObject* self) { return reinterpret_cast<Request*>(self)->submitted; }

void dealloc(PyObject* self) {
  Submitted& submitted = submitted_of(self);
  if (!submitted.needs_tensors()) {
    submitted.free_tensors();
  } else {
    abandon(std::move(submitted));
  }
  std::destroy_at(&submitted);
  PyObject_Free(self);
  Py_DECREF(request_type);
}

PyObject* wait(PyObject* self, PyObject*) { return wait_for(self) ? Py_NewRef(Py_None) : nullptr; }

PyObject* begin_wait_range(const Submitted& submitted) {
  if (!is_tracing()) return nullptr;
  return begin_range("wait for ",
                     submitted.title.empty() ? runtime::name_of(submitted.kind) : submitted.title);
}

/// HVDRUN_PENDING at the deadline. With any other status but HVDRUN_OK, an exception is set.
hvdrun_status wait_until(Submitted& submitted, Deadline deadline) {
  while (submitted.status != HVDRUN_OK) {
    if (submitted.is_inherited()) {
      PyErr_SetString(PyExc_RuntimeError, "a forked child cannot wait for its parent's operation");
      return HVDRUN_ABORTED;
    }
    if (PyErr_CheckSignals() < 0) return HVDRUN_ABORTED;
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Deadline::clock::now()).count();
    PyThreadState* thread = PyEval_SaveThread();
    const hvdrun_status status = hvdrun_wait(
        submitted.handle.get(), static_cast<int32_t>(std::clamp<int64_t>(left, 0, kSignalCheckMs)));
    PyEval_RestoreThread(thread);
    if (status == HVDRUN_PENDING) {
      if (left <= 0) return status;
      continue;
    }
    submitted.status = status;
    if (status != HVDRUN_OK) {
      raise_failure(status, submitted.handle.get(), submitted.outputs);
      return status;
    }
  }
  // On a GPU, "done" only means enqueued.
  if (submitted.device == HVDRUN_CPU) submitted.free_tensors();
  sweep_abandoned_requests_in_turn();
  return HVDRUN_OK;
}

hvdrun_status traced_wait_until(Submitted& submitted, Deadline deadline) {
  PyObject* range = submitted.status == HVDRUN_PENDING ? begin_wait_range(submitted) : nullptr;
  const hvdrun_status status = wait_until(submitted, deadline);
  end_range(range);
  return status;
}

PyObject* wait_at_most(PyObject* self, PyObject* seconds_object) {
  constexpr double kLongestSeconds = 1e9;
  double seconds = 0;
  if (!read_double(seconds_object, seconds)) return nullptr;
  const auto limit = std::chrono::duration_cast<Deadline::duration>(
      std::chrono::duration<double>(std::min(kLongestSeconds, seconds)));
  const hvdrun_status status =
      traced_wait_until(submitted_of(self), Deadline::clock::now() + limit);
  if (status != HVDRUN_OK && status != HVDRUN_PENDING) return nullptr;
  return PyBool_FromLong(status == HVDRUN_OK);
}

PyObject* is_mismatch(PyObject* self, PyObject*) {
  return PyBool_FromLong(submitted_of(self).status == HVDRUN_MISMATCH);
}

PyObject* watch(PyObject* self, PyObject* token_object) {
  int64_t token = 0;
  if (!read_int(token_object, token)) return nullptr;
  watch_ending(submitted_of(self).handle.get(), token);
  Py_RETURN_NONE;
}

PyObject* poll(PyObject* self, PyObject*) {
  const Submitted& submitted = submitted_of(self);
  if (!submitted.is_over()) Py_RETURN_FALSE;
  if (submitted.device == HVDRUN_CPU || submitted.is_inherited()) Py_RETURN_TRUE;
  return PyBool_FromLong(hvdrun_wait_for_use(submitted.handle.get(), 0) != HVDRUN_PENDING);
}

/// For a request that has been enqueued on a GPU. It waits and fails as wait_for() does.
bool wait_for_use(const Submitted& submitted) {
  for (;;) {
    PyThreadState* thread = PyEval_SaveThread();
    const hvdrun_status status = hvdrun_wait_for_use(submitted.handle.get(), kSignalCheckMs);
    PyEval_RestoreThread(thread);
    if (status == HVDRUN_OK) return true;
    if (status != HVDRUN_PENDING) {
      raise_failure(status, submitted.handle.get(), submitted.outputs);
      return false;
    }
    if (PyErr_CheckSignals() < 0) return false;
  }
}

bool read_result(PyObject* self, PyObject* index_object, hvdrun_tensor& result) {
  int32_t index = 0;
  if (!read_int(index_object, index) || !wait_for(self)) return false;
  const hvdrun_status status = hvdrun_result(submitted_of(self).handle.get(), index, &result);
  if (status != HVDRUN_OK) raise_status(status);
  return status == HVDRUN_OK;
}

PyObject* result(PyObject* self, PyObject* index) {
  hvdrun_tensor tensor{};
  if (!read_result(self, index, tensor)) return nullptr;
  return Py_BuildValue("NN", PyLong_FromVoidPtr(tensor.output),
                       make_list(tensor.shape, tensor.ndim));
}

PyObject* result_dlpack(PyObject* self, PyObject* index) {
  hvdrun_tensor tensor{};
  if (!read_result(self, index, tensor)) return nullptr;
  return make_result_capsule(submitted_of(self).handle, tensor);
}

PyObject* splits(PyObject* self, PyObject*) {
  if (!wait_for(self)) return nullptr;
  int32_t count = 0;
  const int64_t* rows = hvdrun_result_splits(submitted_of(self).handle.get(), &count);
  return make_list(rows, count);
}

PyObject* value(PyObject* self, PyObject*) {
  if (!wait_for(self)) return nullptr;
  return PyLong_FromLong(hvdrun_result_value(submitted_of(self).handle.get()));
}

PyObject* stream_wait(PyObject* self, PyObject* stream_object) {
  void* stream = PyLong_AsVoidPtr(stream_object);
  if (PyErr_Occurred() || !wait_for(self)) return nullptr;
  Submitted& submitted = submitted_of(self);
  PyObject* range = begin_wait_range(submitted);
  const bool is_usable = wait_for_use(submitted);
  end_range(range);
  if (!is_usable) return nullptr;
  const hvdrun_status status = hvdrun_stream_wait(submitted.handle.get(), stream);
  if (status != HVDRUN_OK) return raise_failure(status, submitted.handle.get(), submitted.outputs);
  // To the framework's allocator, the operation is now like any kernel in that stream.
  if (stream == submitted.stream) submitted.free_tensors();
  return Py_NewRef(Py_None);
}

PyMethodDef methods[] = {{"wait", wait, METH_NOARGS},
                         {"poll", poll, METH_NOARGS},
                         {"result", result, METH_O},
                         {"result_dlpack", result_dlpack, METH_O},
                         {"splits", splits, METH_NOARGS},
                         {"value", value, METH_NOARGS},
                         {"stream_wait", stream_wait, METH_O},
                         {"wait_at_most", wait_at_most, METH_O},
                         {"watch", watch, METH_O},
                         {"is_mismatch", is_mismatch, METH_NOARGS},
                         {}};
PyType_Slot slots[] = {
    {Py_tp_dealloc, reinterpret_cast<void*>(dealloc)}, {Py_tp_methods, methods}, {}};
PyType_Spec spec = {.name = "hvdrun._core.Request",
                    .basicsize = sizeof(Request),
                    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                    .slots = slots};

}  // namespace

bool add_request_type(PyObject* module) {
  pthread_atfork(nullptr, nullptr, [] {
    ++fork_depth;
    forget_gpu_operations();
    forget_endings();
  });
  PyObject* threads = PyImport_ImportModule("_thread");
  start_new_thread = threads ? PyObject_GetAttrString(threads, "start_new_thread") : nullptr;
  Py_XDECREF(threads);
  if (!start_new_thread) return false;
  PyObject* type = PyType_FromSpec(&spec);
  request_type = reinterpret_cast<PyTypeObject*>(type);
  return type && PyModule_AddObjectRef(module, "Request", type) == 0;
}

PyObject* make_request(hvdrun_handle handle, hvdrun_status status, const hvdrun_op& op,
                       PyObject* inputs, PyObject* outputs, std::string title) {
  const int depth = fork_depth;
  const auto release = [depth](hvdrun_handle released) {
    if (depth == fork_depth) hvdrun_release(released);
  };
  Submitted submitted{.handle = {handle, release},
                      .inputs = Py_NewRef(inputs),
                      .outputs = Py_NewRef(outputs),
                      .status = status,
                      .device = op.device,
                      .stream = op.stream,
                      .depth = depth,
                      .kind = op.kind,
                      .title = std::move(title)};
  if (op.device != HVDRUN_CPU) note_gpu_operation(submitted.handle);
  Request* request = PyObject_New(Request, request_type);
  if (request) {
    new (&request->submitted) Submitted(std::move(submitted));
  } else {
    abandon(std::move(submitted));
  }
  return reinterpret_cast<PyObject*>(request);
}

bool wait_for(PyObject* request) {
  return traced_wait_until(submitted_of(request), Deadline::max()) == HVDRUN_OK;
}

void sweep_abandoned_requests() {
  if (abandoned().empty()) return;
  // Freeing a tensor can run Python code that drops further requests.
  for (Submitted& submitted : std::exchange(abandoned(), {})) {
    if (!submitted.needs_tensors()) {
      submitted.free_tensors();
    } else {
      abandon(std::move(submitted));
    }
  }
}

void sweep_abandoned_requests_in_turn() {
  constexpr size_t kChecksPerCall = 64;
  static size_t allowance = 0;
  allowance += kChecksPerCall;
  if (allowance < abandoned().size()) return;
  allowance = 0;
  sweep_abandoned_requests();
}

}  // namespace hvdrun::python
