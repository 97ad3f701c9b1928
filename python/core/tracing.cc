#include "python/core/tracing.h"

#include <string>

namespace hvdrun::python {
namespace {

/// The last arguments of set_tracer().
PyObject* tracer = nullptr;
PyObject* variables = nullptr;
PyObject* switch_name = nullptr;
PyObject* make_range = nullptr;

}  // namespace

PyObject* set_tracer(PyObject*, PyObject* args) {
  if (!PyArg_ParseTuple(args, "O!UO", &PyDict_Type, &variables, &switch_name, &make_range)) {
    Py_CLEAR(tracer);
    return nullptr;
  }
  PyObject* const before = tracer;
  tracer = Py_NewRef(args);
  Py_XDECREF(before);
  Py_RETURN_NONE;
}

bool is_tracing() { return tracer && PyDict_GetItem(variables, switch_name) == Py_True; }

PyObject* begin_range(std::string_view verb, std::string_view subject) {
  const std::string title = std::string("hvdrun::").append(verb).append(subject);
  PyObject* range = PyObject_CallFunction(make_range, "s", title.c_str());
  PyObject* entered = range ? PyObject_CallMethod(range, "__enter__", nullptr) : nullptr;
  if (!entered) {
    PyErr_WriteUnraisable(make_range);
    Py_CLEAR(range);
  }
  Py_XDECREF(entered);
  return range;
}

void end_range(PyObject* range) {
  if (!range) return;
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyObject* left = PyObject_CallMethod(range, "__exit__", "OOO", Py_None, Py_None, Py_None);
  if (!left) PyErr_WriteUnraisable(range);
  Py_XDECREF(left);
  Py_DECREF(range);
  PyErr_Restore(type, value, traceback);
}

}  // namespace hvdrun::python
