#include "python/core/inspector.h"

#include <hvdrun/hvdrun.h>

#include <cstdio>

namespace hvdrun::python {
namespace {

PyObject* inspector = nullptr;

bool ask(hvdrun_inspection& inspection) {
  PyObject* threads = PyList_New(inspection.waiting_thread_count);
  if (!threads) return false;
  for (int i = 0; i < inspection.waiting_thread_count; ++i) {
    PyList_SetItem(threads, i, PyLong_FromUnsignedLongLong(inspection.waiting_threads[i]));
  }
  PyObject* answer = PyObject_CallFunction(inspector, "Ni", threads, inspection.has_callbacks);
  const char* site = nullptr;
  const char* stack = nullptr;
  const char* others = nullptr;
  const bool known = answer && PyArg_ParseTuple(answer, "yyyp", &site, &stack, &others,
                                                &inspection.no_thread_waits);
  if (known) {
    std::snprintf(inspection.site, sizeof inspection.site, "%s", site);
    std::snprintf(inspection.stack, sizeof inspection.stack, "%s", stack);
    std::snprintf(inspection.other_threads, sizeof inspection.other_threads, "%s", others);
  }
  Py_XDECREF(answer);
  return known;
}

int inspect(hvdrun_inspection* inspection) {
  if (!Py_IsInitialized()) return 0;
  const PyGILState_STATE gil = PyGILState_Ensure();
  const bool known = ask(*inspection);
  PyErr_Clear();
  PyGILState_Release(gil);
  return known;
}

}  // namespace

PyObject* set_inspector(PyObject*, PyObject* function) {
  PyObject* const before = inspector;
  inspector = Py_NewRef(function);
  Py_XDECREF(before);
  hvdrun_set_inspector(inspect);
  Py_RETURN_NONE;
}

}  // namespace hvdrun::python
