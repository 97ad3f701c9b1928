#include "python/xla/python_signals.h"

#include <Python.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <memory>

// A graph may be run by a program that has no Python in it.
#pragma weak Py_IsInitialized
#pragma weak Py_AddPendingCall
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

int raise_again(void* pointer) {
  const std::unique_ptr<Raised> raised(static_cast<Raised*>(pointer));
  PyErr_Restore(raised->type, raised->value, raised->traceback);
  return -1;
}

}  // namespace

bool is_python_main_thread() {
  thread_local const bool is_main = ::syscall(SYS_gettid) == ::getpid();
  return is_main && Py_IsInitialized != nullptr && Py_IsInitialized() != 0;
}

bool run_python_signal_handlers() {
  const PyGILState_STATE gil = PyGILState_Ensure();
  const bool has_raised = PyErr_CheckSignals() < 0;
  if (has_raised) {
    auto* raised = new Raised;
    PyErr_Fetch(&raised->type, &raised->value, &raised->traceback);
    Py_AddPendingCall(raise_again, raised);
  }
  PyGILState_Release(gil);
  return !has_raised;
}

}  // namespace hvdrun::xla
