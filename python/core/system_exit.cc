#include "python/core/system_exit.h"

#include <string_view>

namespace hvdrun::python {
namespace {

using FastFunction = PyObject* (*)(PyObject*, PyObject* const*, Py_ssize_t);

FastFunction plain_exit = nullptr;

PyObject* exit_with_an_object(PyObject* sys, PyObject* const* args, Py_ssize_t count) {
  plain_exit(sys, args, count);  // It always raises.
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  PyErr_Restore(type, value, traceback);
  return nullptr;
}

}  // namespace

PyObject* make_exit_raise_an_object(PyObject*, PyObject*) {
  if (plain_exit != nullptr) Py_RETURN_NONE;
  PyObject* sys = PyImport_ImportModule("sys");
  if (!sys) return nullptr;
  const PyModuleDef* definition = PyModule_GetDef(sys);
  Py_DECREF(sys);
  if (!definition) return PyErr_Format(PyExc_RuntimeError, "sys is not Python's own module");
  for (PyMethodDef* method = definition->m_methods; method->ml_name; ++method) {
    if (std::string_view(method->ml_name) != "exit" || method->ml_flags != METH_FASTCALL) continue;
    using AnyFunction = void (*)();
    plain_exit = reinterpret_cast<FastFunction>(reinterpret_cast<AnyFunction>(method->ml_meth));
    method->ml_meth =
        reinterpret_cast<PyCFunction>(reinterpret_cast<AnyFunction>(exit_with_an_object));
  }
  Py_RETURN_NONE;
}

}  // namespace hvdrun::python
