#include "python/core/failure.h"

#include <algorithm>
#include <vector>

#include "python/core/errors.h"
#include "python/core/request.h"
#include "python/core/result_allocator.h"

namespace hvdrun::python {
namespace {

/// Never destroyed: a daemon thread may be using it when static destructors run.
std::vector<std::weak_ptr<hvdrun_request>>& gpu_operations() {
  static auto* list = new std::vector<std::weak_ptr<hvdrun_request>>;
  return *list;
}

/// False if a signal handler has raised.
bool wait_for_device(hvdrun_handle handle) {
  for (;;) {
    PyThreadState* thread = PyEval_SaveThread();
    const hvdrun_status status = hvdrun_device_wait(handle, kSignalCheckMs);
    PyEval_RestoreThread(thread);
    if (status != HVDRUN_PENDING) return true;
    if (PyErr_CheckSignals() < 0) return false;
  }
}

/// An operation that is still pending is not waited for: it may need a later call of another rank.
bool wait_for_all_in_streams() {
  const auto operations = gpu_operations();  // Other threads add to it during a wait.
  return std::ranges::all_of(operations, [](const auto& operation) {
    const auto handle = operation.lock();
    return !handle || hvdrun_has_ended(handle.get()) == 0 || wait_for_device(handle.get());
  });
}

}  // namespace

void note_gpu_operation(const std::shared_ptr<hvdrun_request>& handle) {
  auto& operations = gpu_operations();
  if (operations.size() == operations.capacity()) {
    std::erase_if(operations, [](const auto& operation) { return operation.expired(); });
    operations.reserve(2 * operations.size());
  }
  operations.push_back(handle);
}

void forget_gpu_operations() { gpu_operations().clear(); }

std::nullptr_t raise_failure(hvdrun_status status, hvdrun_handle failed, PyObject* outputs) {
  if (!raise_allocator_error(outputs)) raise_status(status);
  PyObject* type = nullptr;
  PyObject* error = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &error, &traceback);
  if ((!failed || wait_for_device(failed)) &&
      (status != HVDRUN_ABORTED || wait_for_all_in_streams())) {
    PyErr_Restore(type, error, traceback);
  } else {
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
  }
  return nullptr;
}

}  // namespace hvdrun::python
