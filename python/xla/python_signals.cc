#include "python/xla/python_signals.h"

#include <Python.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

// A graph may be run by a program that has no Python in it.
#pragma weak Py_IsInitialized
#pragma weak PyErr_CheckSignals
#pragma weak PyErr_Fetch
#pragma weak PyErr_Restore
#pragma weak PyGILState_Ensure
#pragma weak PyGILState_Release

namespace hvdrun::xla {
namespace {

struct Raised {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
};

Raised raised;  // Guarded by the GIL.

}  // namespace

bool is_python_main_thread() {
  thread_local const bool is_main = ::syscall(SYS_gettid) == ::getpid();
  return is_main && Py_IsInitialized != nullptr && Py_IsInitialized() != 0;
}

bool run_python_signal_handlers() {
  const PyGILState_STATE gil = PyGILState_Ensure();
  const bool has_raised = PyErr_CheckSignals() < 0;
  if (has_raised) PyErr_Fetch(&raised.type, &raised.value, &raised.traceback);
  PyGILState_Release(gil);
  return !has_raised;
}

}  // namespace hvdrun::xla

void hvdrun_raise_from_signal_handler() {
  const auto [type, value, traceback] = std::exchange(hvdrun::xla::raised, {});
  PyErr_Restore(type, value, traceback);
}
